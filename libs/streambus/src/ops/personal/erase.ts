import { quote, StreamBusError } from '../../core/errors.js';
import { encodeEvent } from '../../core/events/encode.js';
import { toKey } from '../../core/events/identifier.js';
import { compareIds } from '../../core/log/stream-id.js';
import { ERASURES_TOPIC, SubjectErased } from '../../core/personal/subject-erased.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import { sleep } from '../../core/time/clock.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { StreamControl } from '../../redis/control/stream-control.js';
import { RedisProjectionRecords } from '../../redis/projecting/records.js';
import { RedisSink } from '../../redis/publishing/redis-sink.js';
import { counting, recorded } from '../audit/recorded.js';
import { findUnreached, findWaitingInPlain } from './unreached.js';

const TIMEOUT_MS = 15_000;
const POLL_MS = 50;

export interface Erasure {
  hadKey: boolean;
  /** What the bus keeps of the subject that destroying its key has not reached, and the remedy. */
  left: string | undefined;
}

/** Destroys the subject's key, tells the application, and waits until nothing that the bus keeps gives its data. */
export async function erase(env: BusEnv, given: string | number): Promise<Erasure> {
  const subject = toKey(given);
  env.personal.assertGiven();
  // The subject may be personal itself.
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
  // Also without a key: an earlier call may have been cut short here, and handlers may have copies from before the marking.
  const sink = new RedisSink(env, { timeoutMs: TIMEOUT_MS, durability: env.durability });
  const [receipt] = await sink.append([encodeEvent(new SubjectErased(subject))]).finally(() => sink.close());
  // In this order, one that comes due meanwhile is found as the one or the other.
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

/** A generation that applies erasures needs that topic until it has applied this one, or has been removed. */
async function awaitProjections({ topics, redis, clock, timing }: BusEnv, { id, partition }: Receipt): Promise<void> {
  const stream = topics.streams(await topics.find(ERASURES_TOPIC))[partition]!;
  for (const deadline = clock.now() + 3 * timing.silenceMs; ; await sleep(clock, POLL_MS)) {
    const behind = (await new StreamControl(redis, stream).needs()).flatMap(([reader, need]) => {
      // The name of a copy in some process's memory goes on with its lease.
      const name = /^projection (\S+) \d+$/.exec(reader)?.[1];
      return name && compareIds(need, id) <= 0 ? `"${name}"` : [];
    });
    if (behind.length === 0) return;
    if (clock.now() < deadline) continue;
    throw new StreamBusError(
      'TIMEOUT',
      `The key is destroyed, but projection ${[...new Set(behind)].join(' and ')} has yet to apply the erasure. It will once it runs: "streambus status" shows whether it lags, is stalled or has no writer.`,
    );
  }
}

/** The record of a dry run or a read holds documents, and stays if nobody has fetched it. */
async function forgetDocuments(env: BusEnv): Promise<void> {
  for (const name of (await env.registry.list('projection')).keys()) {
    const { jobs } = new RedisProjectionRecords(env, name);
    for (const job of await jobs.ended(Infinity))
      if (job.document !== undefined || job.repaired?.documents) await jobs.forget(job.id);
  }
}
