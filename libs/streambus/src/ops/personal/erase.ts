import { quote, StreamBusError } from '../../core/errors.js';
import { encodeEvent } from '../../core/events/encode.js';
import { toKey } from '../../core/events/identifier.js';
import { compareIds } from '../../core/log/stream-id.js';
import { ERASURES_TOPIC, SubjectErased } from '../../core/personal/subject-erased.js';
import { hasWriter } from '../../core/projecting/ports.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import { sleep } from '../../core/time/clock.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { StreamControl } from '../../redis/control/stream-control.js';
import { RedisProjectionRecords } from '../../redis/projecting/records.js';
import { RedisSink } from '../../redis/publishing/redis-sink.js';
import { counting, recorded } from '../audit/recorded.js';
import { awaitRecovery, personalType, projectionPlace } from './after-loss.js';
import { findUnreached, findWaitingInPlain } from './unreached.js';

const TIMEOUT_MS = 15_000;
const POLL_MS = 50;

export interface Erasure {
  hadKey: boolean;
  /** A message, with the remedy, about the subject's data that destroying the key did not erase. */
  left: string | undefined;
}

/** Destroys the subject's key, publishes `SubjectErased`, and waits until the projections have applied it. */
export async function erase(env: BusEnv, given: string | number): Promise<Erasure> {
  const subject = toKey(given);
  env.personal.assertGiven();
  // The audit record leaves out the subject, which may itself be personal data.
  return recorded(
    env,
    { action: 'erase', target: 'namespace' },
    counting(
      () => eraseSubject(env, subject),
      ({ hadKey }) => Number(hadKey),
    ),
  );
}

async function eraseSubject(env: BusEnv, subject: string): Promise<Erasure> {
  const hadKey = await env.personal.keys.destroy(subject);
  // Publish even if there was no key: an earlier call may have stopped here, or handlers may hold copies from before
  // the fields were marked @Personal.
  const sink = new RedisSink(env, { timeoutMs: TIMEOUT_MS, durability: env.durability });
  const [receipt] = await sink.append([encodeEvent(new SubjectErased(subject))]).finally(() => sink.close());
  await awaitRecovery(env, [personalType, projectionPlace]);
  // Search schedules before events, so that a schedule that fires meanwhile is found by one of the two searches.
  const waiting = await findWaitingInPlain(env, subject);
  const unreached = await findUnreached(env, subject);
  await awaitProjections(env, receipt!);
  await forgetDocuments(env);
  const plain = `has personal data of ${quote(subject)} in plain text`;
  const faults = [
    waiting && `${waiting} ${plain}. Cancel it or make it anew, and erase again.`,
    unreached &&
      `Event ${unreached} ${plain}, or under the key of another namespace. Move the history to a new namespace, which encrypts it, and erase again there.`,
  ].filter(Boolean);
  if (faults.length === 0) return { hadKey, left: undefined };
  const left = `The erasure is not complete. ${faults.join(' ')}`;
  env.logger.error({ event: unreached }, left);
  return { hadKey, left };
}

/** Waits until no projection generation still needs the erasure event: each has applied it, or has been removed. */
async function awaitProjections(env: BusEnv, { id, partition }: Receipt): Promise<void> {
  const { topics, redis, clock, timing } = env;
  const stream = topics.streams(await topics.find(ERASURES_TOPIC))[partition]!;
  for (const deadline = clock.now() + 3 * timing.silenceMs; ; await sleep(clock, POLL_MS)) {
    const behind: string[] = [];
    for (const [reader, need] of await new StreamControl(redis, stream).needs()) {
      const [, name, lease] = /^projection (\S+) \d+(?: (\S+))?$/.exec(reader) ?? [];
      if (!name || compareIds(need, id) > 0) continue;
      // A copy in memory has a lease of its own, and has gone with its process if that has run out.
      if (!lease || (await hasWriter(new RedisProjectionRecords(env, name).leases, lease))) behind.push(`"${name}"`);
    }
    if (behind.length === 0) return;
    if (clock.now() < deadline) continue;
    throw new StreamBusError(
      'TIMEOUT',
      `The key is destroyed, but projection ${[...new Set(behind)].join(' and ')} has yet to apply the erasure. It will once it runs: "streambus status" shows whether it lags, is stalled or has no writer. A version that has just been rolled back counts until its copy is removed, within a minute.`,
    );
  }
}

/** Deletes the job records of dry runs and reads, which hold documents until they are fetched. */
async function forgetDocuments(env: BusEnv): Promise<void> {
  for (const name of (await env.registry.list('projection')).keys()) {
    const { jobs } = new RedisProjectionRecords(env, name);
    for (const job of await jobs.ended(Infinity))
      if (job.document !== undefined || job.repaired?.documents) await jobs.forget(job.id);
  }
}
