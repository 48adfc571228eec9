import { Cluster } from 'ioredis';
import { onCleanup } from './cleanup.js';
import type { RedisServer } from './redis.js';
import { ask, inSync, startNode, type TopologyOptions } from './replication.js';
import { until } from './until.js';

const SLOTS = 16_384;
const PRIMARIES = 3;

export interface ClusterOptions extends TopologyOptions {
  /** Gives each primary a replica, which a failover needs. */
  replicas?: boolean;
  nodeTimeoutMs?: number;
}

export type TestCluster = Awaited<ReturnType<typeof startCluster>>;

/** A Cluster of three primaries. */
export async function startCluster({ replicas = false, nodeTimeoutMs = 2_000, ...options }: ClusterOptions = {}) {
  const settings = ['--cluster-enabled', 'yes', '--cluster-node-timeout', String(nodeTimeoutMs)];
  // Each replica stays with its primary, and may take over however long ago it last heard from it.
  settings.push('--cluster-allow-replica-migration', 'no', '--cluster-replica-validity-factor', '0');
  const nodes = await Promise.all(
    Array.from({ length: replicas ? 2 * PRIMARIES : PRIMARIES }, () => startNode(options, ...settings)),
  );
  const ids = new Map<RedisServer, string>();
  const lost = new Set<RedisServer>();
  const living = () => nodes.filter((node) => !lost.has(node));
  const partnerOf = (node: RedisServer) => nodes[(nodes.indexOf(node) + PRIMARIES) % nodes.length];
  const slotOf = (key: string): Promise<number> => ask(living()[0], 'cluster', 'keyslot', key);

  /** The primary that serves a key, once all living nodes name the same one and call the Cluster sound. */
  async function ownerOf(key: string): Promise<RedisServer> {
    const slot = await slotOf(key);
    return until(`the nodes agree on slot ${slot}`, async () => {
      const ports = await Promise.all(
        living().map(async (node) => {
          if (!(await ask(node, 'cluster', 'info')).includes('cluster_state:ok')) return undefined;
          return (await ask(node, 'cluster', 'slots')).find(([from, to]) => from <= slot && slot <= to)[2][1];
        }),
      );
      return living().find((node) => ports.every((port) => port === node.port));
    });
  }

  async function primaries(): Promise<RedisServer[]> {
    const roles = await Promise.all(living().map((node) => ask(node, 'role')));
    return living().filter((_, n) => roles[n][0] === 'master');
  }

  /** Waits until another failover can succeed. Bring every lost node back first. */
  async function settled(): Promise<void> {
    lost.clear();
    for (const node of nodes) {
      await until(`${node.port} sees a sound Cluster`, async () => {
        const [info, table] = await Promise.all([ask(node, 'cluster', 'info'), ask(node, 'cluster', 'nodes')]);
        const count = (role: RegExp) => table.match(role)?.length ?? 0;
        const complete = count(/master /g) === PRIMARIES && count(/slave /g) === nodes.length - PRIMARIES;
        return info.includes('cluster_state:ok') && complete;
      });
    }
    if (replicas) for (const primary of await primaries()) await inSync(partnerOf(primary), primary);
  }

  for (const [n, node] of nodes.entries()) {
    ids.set(node, await ask(node, 'cluster', 'myid'));
    await ask(node, 'cluster', 'set-config-epoch', n + 1);
    const [from, next] = [n, n + 1].map((share) => Math.floor((share * SLOTS) / PRIMARIES));
    if (n < PRIMARIES) await ask(node, 'cluster', 'addslotsrange', from, next - 1);
  }
  for (const [n, node] of nodes.entries()) {
    for (const other of nodes.slice(0, n)) await ask(node, 'cluster', 'meet', other.host, other.port);
  }
  for (const replica of nodes.slice(PRIMARIES)) {
    await until('the replica knows its primary', () =>
      ask(replica, 'cluster', 'replicate', ids.get(partnerOf(replica))!),
    );
  }
  await settled();

  /** Plain JSON, so a child process can be given it. */
  const addresses = nodes.map(({ host, port }) => ({ host, port }));
  return {
    nodes,
    addresses,
    /** The `redis` option. */
    redis: () => new Cluster(addresses, { lazyConnect: true }),
    ownerOf,
    partnerOf,
    primaries,
    settled,
    /** A plain client, for looking at the Cluster. It is closed after the test. */
    connect(): Cluster {
      const client = new Cluster(addresses, { redisOptions: { protocol: 2 } }).on('error', () => {});
      onCleanup(() => client.disconnect());
      return client;
    },
    /** Moves a key's slot to another primary one key at a time, calling `halfway` once while the keys are split. */
    async migrateSlot(key: string, halfway?: () => unknown): Promise<void> {
      const [slot, from, all] = await Promise.all([slotOf(key), ownerOf(key), primaries()]);
      const to = all[(all.indexOf(from) + 1) % all.length];
      await ask(to, 'cluster', 'setslot', slot, 'importing', ids.get(from)!);
      await ask(from, 'cluster', 'setslot', slot, 'migrating', ids.get(to)!);
      for (let moved = 0; ; moved++) {
        const [next] = await ask(from, 'cluster', 'getkeysinslot', slot, 1);
        if (next === undefined) break;
        await ask(from, 'migrate', to.host, to.port, next, 0, 5_000);
        if (moved === 0) await halfway?.();
      }
      for (const node of new Set([to, from, ...all])) await ask(node, 'cluster', 'setslot', slot, 'node', ids.get(to)!);
      await until('the slot has moved', async () => (await ownerOf(key)) === to);
    },
    /** Swaps the primary of a key with its replica, as an operator would. */
    async failOver(key: string): Promise<void> {
      const successor = partnerOf(await ownerOf(key));
      await ask(successor, 'cluster', 'failover');
      await until('the replica is promoted', async () => (await ownerOf(key)) === successor);
    },
    /** Kills or freezes the primary of a key, and waits for its successor. Gives the former one, to restart or to SIGCONT. */
    async losePrimary(key: string, signal: 'SIGKILL' | 'SIGSTOP' = 'SIGKILL'): Promise<RedisServer> {
      const former = await ownerOf(key);
      lost.add(former);
      await (signal === 'SIGKILL' ? former.kill() : former.signal(signal));
      await ownerOf(key);
      return former;
    },
  };
}
