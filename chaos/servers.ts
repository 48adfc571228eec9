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
  /** Between them, these are on each shard that matters. */
  keys: string[];
  slotMoves: number;
  primaryOf: (key: string) => Promise<RedisServer>;
  /** On a Cluster: the other node of a shard. */
  partnerOf?: (node: RedisServer) => RedisServer;
  /** Waits until a failover can succeed. */
  settled?: () => Promise<void>;
  /** Kills a key's primary, and brings it back as the replica of its successor. */
  promote?: (key: string) => Promise<void>;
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
    keys: streamsOf('payments', 1),
    slotMoves: 0,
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
    keys: streamsOf('payments', 1),
    slotMoves: 0,
    primaryOf: set.primary,
    settled: set.settled,
    promote: async () => lose(await set.primary()),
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
  const keys = [
    ...streamsOf('payments', partitions),
    'chaos:wallets',
    'chaos:transfers',
    '{chaos::totals}',
    'chaos::registry',
  ];
  const onAKey =
    (act: (key: string) => Promise<unknown>): Fault['run'] =>
    async (_world, _victim, random) => {
      await set.settled();
      await act(random.pick(keys));
    };
  const promote = async (key: string) => (await set.losePrimary(key)).restart();
  const moveSlot = (key: string) => set.migrateSlot(key).then(() => servers.slotMoves++);
  const servers: Servers = {
    nodes: set.nodes,
    redis: (via) => ({ cluster: set.nodes.map(via), natMap: natMapOf(set.nodes, via) }),
    replicas: 1,
    partitions,
    keys,
    slotMoves: 0,
    primaryOf: set.ownerOf,
    partnerOf: set.partnerOf,
    settled: set.settled,
    promote,
    faults: [
      { ...RESTART, run: onAKey(async (key) => (await set.ownerOf(key)).restart()) },
      { ...LOSS, run: onAKey(promote) },
      { ...SWAP, run: onAKey((key) => set.failOver(key)) },
      { name: 'Slot moved', weight: 5, strikes: 'Redis', run: onAKey(moveSlot) },
    ],
  };
  return servers;
}

export const TOPOLOGIES = { single, sentinel, cluster };
