import type { BusEnv } from '../../redis/bus-env.js';
import { groupKeys } from '../../redis/consuming/group-keys.js';
import { memoryOf } from '../../redis/control/server-facts.js';
import { projectionKeys } from '../../redis/projecting/keys.js';
import { RecordedGroup } from '../groups/recorded-group.js';
import { listProjectionStatus } from '../projections/projection-status.js';
import type { MemoryHolder } from './facts.js';

const NAMED = 3;

interface Holder {
  what: string;
  remedy: string;
  keys: string[];
}

/** What in this namespace takes the most memory, each with the option that frees it. */
export async function largestHolders(env: BusEnv): Promise<MemoryHolder[]> {
  const sized = await Promise.all(
    (await holdersOf(env)).map(async ({ keys, ...holder }) => ({ ...holder, bytes: await memoryOf(env.redis, keys) })),
  );
  return sized
    .filter(({ bytes }) => bytes > 0)
    .toSorted((a, b) => b.bytes - a.bytes)
    .slice(0, NAMED);
}

async function holdersOf(env: BusEnv): Promise<Holder[]> {
  const holders: Holder[] = [];
  for (const topic of await env.topics.list()) {
    const [streams, set] = [env.topics.streams(topic), `streambus topic set ${topic.name}`];
    holders.push(
      {
        what: `the events of "${topic.name}"`,
        remedy: `limit the topic: ${set} --max-age 30d`,
        keys: streams.flatMap(({ key, index }) => [key, index]),
      },
      {
        what: `the business IDs of "${topic.name}"`,
        remedy: `shorten its "dedup": ${set} --dedup 1d`,
        keys: streams.map(({ dedup }) => dedup),
      },
    );
  }
  for (const { name, storedAs, targets } of await RecordedGroup.list(env)) {
    const keys = targets.map(({ stream }) => groupKeys(stream, storedAs));
    holders.push(
      {
        what: `the ledger of "${name}"`,
        remedy: `shorten "ledger.ttl" of group "${name}", or keep its ledger in Postgres.`,
        keys: keys.map(({ ledger }) => ledger),
      },
      {
        what: `the dead letters of "${name}"`,
        remedy: `redrive or skip them: streambus dlq count ${name}`,
        keys: keys.flatMap(({ deadLetters, dead, deadByKey, waiting }) => [deadLetters, dead, deadByKey, waiting]),
      },
    );
  }
  for (const { name, generation, store } of await listProjectionStatus(env)) {
    if (store !== 'redis' || generation == null) continue;
    const [, documents, order, seen] = projectionKeys(env.namespace, name).generation(generation);
    holders.push(
      {
        what: `the documents of "${name}"`,
        remedy: `give projection "${name}" a "store" in Postgres.`,
        keys: [documents, order],
      },
      {
        what: `the business IDs of projection "${name}"`,
        remedy: `give projection "${name}" a "dedup".`,
        keys: [seen],
      },
    );
  }
  return holders;
}
