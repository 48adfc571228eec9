import { startCluster } from '../test/support/cluster.js';
import { type RedisServer, startRedis } from '../test/support/redis.js';
import { ask } from '../test/support/replication.js';
import { startSentinel } from '../test/support/sentinel.js';
import { streamsOf } from './app/domain.js';
import type { FaultIn } from './fault.js';

type Fault = FaultIn<unknown>;

/** The Redis of a run. */
export interface Servers {
  /** Those that hold data. */
  nodes: RedisServer[];
  sentinels?: RedisServer[];
  /** The `redis` option as JSON, for a process that reaches each node at the address that `via` gives. */
  redis(via: (node: RedisServer) => Address): object;
  /** How many replicas a publish waits for. */
  replicas: number;
  partitions: number;
  primaryOf(key: string): Promise<RedisServer>;
  /** What can happen to it. */
  faults: Fault[];
}

type Address = { host: string; port: number };

// Redis writes the file before it replies. Only its process is killed, never the machine, so no fsync is needed.
const args = ['--appendonly', 'yes', '--appendfsync', 'no'];
const RESTART = { name: 'Redis killed, restarted from its AOF', weight: 3, strikes: 'Redis' } as const;
const LOSS = { name: 'Primary killed, replica promoted', weight: 2, strikes: 'Redis' } as const;
const SWAP = { name: 'Failover with the primary alive', weight: 2, strikes: 'Redis' } as const;

const natMapOf = (nodes: RedisServer[], via: (node: RedisServer) => Address) =>
  Object.fromEntries(nodes.map((node) => [`${node.host}:${node.port}`, via(node)]));

async function single(): Promise<Servers> {
  const server = await startRedis({ args });
  return {
    nodes: [server],
    redis: (via) => via(server),
    replicas: 0,
    partitions: 1,
    primaryOf: async () => server,
    faults: [{ ...RESTART, run: () => server.restart() }],
  };
}

async function sentinel(): Promise<Servers> {
  const set = await startSentinel({ downAfterMs: 2_000, args });
  const onPrimary = (act: (primary: RedisServer) => Promise<unknown>) => async () => {
    await set.settled();
    await act(await set.primary());
  };
  /** Sentinel would take ten seconds to do this, and durable publishing needs the replica. */
  async function demote(former: RedisServer): Promise<void> {
    const { host, port } = await set.primary();
    await ask(former, 'replicaof', host, port);
  }
  const lose = async (former: RedisServer) => (await set.losePrimary()).restart().then(() => demote(former));
  return {
    nodes: set.nodes,
    sentinels: set.sentinels,
    redis: (via) => ({ ...set.redis, natMap: natMapOf(set.nodes, via) }),
    replicas: 1,
    partitions: 1,
    primaryOf: set.primary,
    faults: [
      { ...RESTART, run: onPrimary((primary) => primary.restart()) },
      { ...LOSS, run: onPrimary(lose) },
      { ...SWAP, run: onPrimary((former) => set.failOver().then(() => demote(former))) },
    ],
  };
}

async function cluster(): Promise<Servers> {
  const partitions = 3;
  const set = await startCluster({ replicas: true, nodeTimeoutMs: 3_000, args });
  const keys = [...streamsOf('payments', partitions), 'chaos:wallets', '{chaos::totals}', 'chaos::registry'];
  const onAKey =
    (act: (key: string) => Promise<unknown>): Fault['run'] =>
    async (_world, _victim, random) => {
      await set.settled();
      await act(random.pick(keys));
    };
  return {
    nodes: set.nodes,
    redis: (via) => ({ cluster: set.nodes.map(via), natMap: natMapOf(set.nodes, via) }),
    replicas: 1,
    partitions,
    primaryOf: set.ownerOf,
    faults: [
      { ...RESTART, run: onAKey(async (key) => (await set.ownerOf(key)).restart()) },
      { ...LOSS, run: onAKey(async (key) => (await set.losePrimary(key)).restart()) },
      { ...SWAP, run: onAKey((key) => set.failOver(key)) },
      { name: 'Slot moved', weight: 5, strikes: 'Redis', run: onAKey((key) => set.migrateSlot(key)) },
    ],
  };
}

export const TOPOLOGIES = { single, sentinel, cluster };
