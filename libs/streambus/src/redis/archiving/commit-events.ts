import { BUSINESS_ID, CommitPlan, type Placed } from '../../core/archiving/commit-plan.js';
import type { CommitReply, Committed, Facts, NotTaken } from '../../core/archiving/commit.js';
import { hasCode } from '../../core/errors.js';
import type { Refusal } from '../../core/publishing/refusal.js';
import { finishesWithin, sleep } from '../../core/time/clock.js';
import type { ArchiveWriter, Sendable, Waiting } from './archive-writer.js';
import { Copy } from './into-redis.js';

/** How long a receipt waits for its event to reach Redis. The receipt is valid anyway, and the copy follows later. */
const COPY_MS = 1_000;
/** How long to wait for another process to copy an earlier commit to Redis. */
const TURN_MS = 2;

export interface Stored<Sent> {
  batch: readonly Sent[];
  outcomes: (Placed[] | Refusal)[];
  /** The outcomes may be given once this has resolved. */
  copied: Promise<unknown>;
}

/**
 * Commits calls to the archive, and starts copying their events to Redis. Undefined if a call fires a schedule that is
 * no longer waiting.
 */
export async function commitEvents<Sent extends Sendable>(
  writer: ArchiveWriter,
  calls: readonly Sent[],
  waiting: Waiting,
): Promise<Stored<Sent> | undefined> {
  const { stream, env } = writer;
  const { topic } = env.topics.current(stream);
  for (let facts: Facts | undefined, taken = calls; ;) {
    const {
      batch,
      request: plan,
      reply,
    } = await writer.send<Sent, CommitPlan, Exclude<CommitReply, NotTaken>>(taken, waiting, {
      fixed: facts !== undefined,
      compose: (sent, name) =>
        new CommitPlan(sent, { ...name, reached: env.streamSync.reached(stream)! }, topic, facts),
      send: ({ streams }, planned) => streams.commit(stream, () => planned().commit),
    });
    if (reply.outcome === 'gone') return undefined;
    if (reply.outcome === 'committed') {
      env.streamSync.heard(stream, reply.before + plan.commit.entries.length);
      const { isInStep } = writer;
      const copying = copyToRedis(writer, plan, reply);
      // The copy is sent on the connection that this process reads from, so later reads see it without a wait.
      if (isInStep) copying.catch(() => (writer.lastCopyFitted = false));
      return { batch, outcomes: plan.outcomes(reply), copied: isInStep ? Promise.resolve() : copying };
    }
    for (const call of batch) call.sending?.(false);
    [facts, taken] = [reply, batch.filter(({ abandoned }) => !abandoned)];
    // The facts describe the whole batch, so they are void once a call has dropped out.
    if (taken.length < batch.length) facts = undefined;
    const next = facts && new CommitPlan(taken, plan.commit, topic, facts);
    if (next?.changesAnything === false) return { batch, outcomes: next.outcomes(), copied: Promise.resolve() };
  }
}

async function copyToRedis(writer: ArchiveWriter, plan: CommitPlan, reply: Committed): Promise<void> {
  const { stream, env } = writer;
  const { redis } = env;
  if (plan.commit.entries.length === 0) return;
  const copy = copyOf(plan, reply, env.topics.current(stream).topic.dedupMs);
  async function send(): Promise<void> {
    let outcome = await copy.send(redis, stream);
    writer.lastCopyFitted = outcome === 'copied';
    if (outcome === 'behind') outcome = await sleep(env.clock, TURN_MS).then(() => copy.send(redis, stream));
    if (outcome !== 'copied') await env.streamSync.align(stream).then(() => copy.send(redis, stream));
  }
  const patienceMs = COPY_MS + plan.commit.entries.length / 10;
  const copied = await finishesWithin(env.clock, patienceMs, send()).catch((error: unknown) => {
    // If Redis and the archive contradict each other, fail the call: an operator may yet discard either's events.
    if (hasCode(error, 'HISTORY_TRIMMED')) throw error;
    return false;
  });
  if (!copied) writer.lastCopyFitted = false;
}

/** The copy includes the tokens, so that Redis can return them if Postgres is restored from a backup. */
function copyOf(plan: CommitPlan, reply: Committed, dedupMs: number): Copy {
  const { entries, tokens, records, now } = plan.commit;
  const copy = new Copy(reply.after, reply.before);
  const places = entries.map(({ event: { type, data, key = '', meta, fields } }, at) => {
    const { id, version } = plan.placeOf(at + 1, reply);
    if (fields) copy.addWhole({ id, fields });
    else copy.add(id, type, data, key, version ? String(version) : '', meta);
    return `${id} ${version}`;
  });
  for (const [at, record] of records.entries()) {
    if (!record) continue;
    const [name, place] = [tokens[at]!, places[record.place - 1]!];
    if (name.startsWith(BUSINESS_ID)) copy.addRecord('dedup', name.slice(1), place + record.tail);
    else copy.addRecord('once', name.slice(1), `${Math.min(Number(record.head), now + dedupMs)} ${place}`);
  }
  return copy;
}
