import type { INestApplicationContext } from '@nestjs/common';
import { z } from 'zod';
import { describeFailure } from '../core/reporting/failure.js';
import { sleep } from '../core/time/clock.js';
import { configError, isPassing, StreamBusError } from '../core/errors.js';
import { type Duration, parseOptions, timerDuration } from '../core/options.js';
import { GroupHost } from '../nest/providers/group-host.js';
import { Projectors } from '../nest/projecting/projectors.js';
import { OutboxHost } from '../nest/providers/publishing.providers.js';
import { Runtime } from '../nest/runtime.js';
import { type GroupStatus, listGroupStatus } from '../ops/groups/group-status.js';
import { RecordedGroup } from '../ops/groups/recorded-group.js';
import { ScheduleAdmin } from '../ops/scheduling/schedule-admin.js';
import { redisTime } from '../redis/connection/time.js';

/** The options of `settle`. */
export interface SettleOptions {
  /** How long to wait. Default `'4s'`: below a test runner's usual limit, so that you see `settle`'s own error. */
  timeout?: Duration;
  /**
   * Runs retries without their delays, then publishes schedules early, in due order, each after everything before it
   * has been handled. Default `false`.
   */
  skipDelays?: boolean;
}

type App = Pick<INestApplicationContext, 'get'>;

const POLL_MS = 5;

const optionsSchema = z.strictObject({ timeout: timerDuration.prefault('4s'), skipDelays: z.boolean().default(false) });

/**
 * Waits until an application on real Redis has handled and projected all that is published, and all that this causes.
 * Dead letters, the events behind them and schedules that are not due count as settled. Fails with `TIMEOUT`, which says
 * what is left.
 */
export async function settle(app: App, options: SettleOptions = {}): Promise<void> {
  const { timeout, skipDelays } = parseOptions(optionsSchema, options, 'settle');
  const { env } = runtimeOf(app);
  const { clock } = env;
  const schedules = new ScheduleAdmin(env);
  const deadline = clock.now() + timeout;
  let lastQuiet: string | undefined;

  async function look(): Promise<string[] | undefined> {
    const [next] = (await schedules.list({ limit: 1 })).items;
    const { work, groups } = await survey(app, skipDelays);
    if (next && Date.parse(next.dueAt) <= (await redisTime(env.redis))) work.push(`a ${next.type} schedule is due`);

    // Work may move between groups while they are read one by one, so only two equal readings prove rest.
    const quiet = work.length === 0 ? JSON.stringify([next, groups], withoutAges) : undefined;
    if (quiet !== undefined && quiet === lastQuiet) {
      if (!next || !skipDelays) return undefined;
      await schedules.hurry(next.dueAt);
    } else if (quiet !== undefined) {
      await app.get(Projectors, { strict: false }).caughtUp(Math.max(0, Math.round(deadline - clock.now())));
    }
    lastQuiet = quiet;
    return work;
  }

  for (;;) {
    const work = await look().catch((error: unknown) => {
      if (!isPassing(error)) throw error;
      lastQuiet = undefined;
      return [describeFailure(error).message];
    });
    if (!work) return;
    if (clock.now() >= deadline) {
      const left = work.join('; ') || 'it has not been at rest for long enough';
      throw new StreamBusError('TIMEOUT', `The bus has not settled in ${timeout} ms: ${left}.`);
    }
    await sleep(clock, POLL_MS);
  }
}

/** Leaves out the ages, which grow even while nothing happens. */
function withoutAges(name: string, value: unknown): unknown {
  return name.endsWith('AgeMs') ? undefined : value;
}

/** Looks in the order in which events travel, so that one that moves on meanwhile is seen further along. */
async function survey(app: App, skipDelays: boolean): Promise<{ work: string[]; groups: GroupStatus[] }> {
  const { env, sink, scheduleSink } = runtimeOf(app);
  const work: string[] = [];
  if (sink.underWay + scheduleSink.underWay > 0) work.push('a publish is under way');
  if (await app.get(OutboxHost, { strict: false }).outbox()?.hasWaiting()) work.push('the outbox holds events');

  const { names } = app.get(GroupHost, { strict: false });
  const groups = (await listGroupStatus(env)).filter(({ name, consumers }) => names.includes(name) || consumers > 0);
  for (const name of names) if (!groups.some((row) => row.name === name)) work.push(`group "${name}" has not started`);
  for (const row of groups) {
    const group = row.waiting > 0 && (await RecordedGroup.find(env, row.name));
    const retrying = group && (await group.hasDueKeys());
    if (retrying && skipDelays) await group.hurry();
    const left = leftOf(row, retrying);
    if (left) work.push(`group "${row.name}"${row.paused ? ' is paused and' : ''} has ${left} on "${row.topic}"`);
  }
  return { work, groups };
}

function leftOf(row: GroupStatus, retrying: boolean): string {
  const ended = row.succeeded + row.failed + row.duplicates + row.cancelled;
  const counts = {
    unread: row.lag,
    pending: row.pending,
    'waiting (skipDelays hurries retries)': retrying || row.heldKeys === 0 || row.stuckKeys > 0 ? row.waiting : 0,
    // At-most-once events are acknowledged before they run, so they are never pending.
    'received and not finished': row.delivery === 'at-most-once' ? row.received - ended : 0,
  };
  return Object.entries(counts)
    .flatMap(([what, count]) => (count > 0 ? [`${count} ${what}`] : []))
    .join(', ');
}

function runtimeOf(app: App): Runtime {
  try {
    return app.get(Runtime, { strict: false });
  } catch (cause) {
    const message = 'settle needs an application with StreamBusModule. With the testing module, call TestBus.deliver.';
    throw configError('bad-wiring', message, { cause });
  }
}
