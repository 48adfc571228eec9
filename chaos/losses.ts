import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as last } from 'node:timers/promises';
import type { seeded } from '../test/support/random.js';
import { type RedisServer, replaceData } from '../test/support/redis.js';
import { ask } from '../test/support/replication.js';
import { until } from '../test/support/until.js';
import { streamsOf } from './app/domain.js';
import type { FaultIn } from './fault.js';
import type { Servers } from './servers.js';

type Fault = FaultIn<unknown>;
type Random = ReturnType<typeof seeded>;

const BACKUPS_KEPT = 10;
const STALLED = { timeoutMs: 90_000 };

async function offsetOf(primary: RedisServer): Promise<number> {
  return (await ask(primary, 'role'))[1];
}

/** The faults that lose Redis's data. On a Cluster each strikes the shard of a random key. */
export class Losses {
  /** By key: RDB files of its shard, the oldest first. */
  private readonly backups = new Map<string, Buffer[]>();
  private layout = 0;

  constructor(private readonly servers: Servers) {}

  faults(): Fault[] {
    const { keys, partitions, primaryOf, partnerOf, promote } = this.servers;
    const payments = streamsOf('payments', partitions);
    const loss = (name: string, weight: number, run: (key: string, random: Random) => Promise<void>): Fault => ({
      name,
      weight,
      strikes: 'Redis',
      losses: 1,
      run: (_world, _victim, random) => run(random.pick(keys), random),
    });
    return [
      loss('FLUSHALL', 8, (key) => this.flush(key)),
      loss('Redis killed, restarted empty', partnerOf ? 2 : 6, async (key) => replaceData([await primaryOf(key)])),
      loss('Redis put back to an old RDB file', partnerOf ? 3 : 6, (key, random) => this.putBack(key, random)),
      ...(promote ? [loss('Failover to a replica that is behind', 2, (key) => this.promoteStale(key))] : []),
      ...(partnerOf
        ? [loss('Shard lost with its replica', 2, async (key) => replaceData(await this.shardOf(key)))]
        : []),
      {
        name: 'FLUSHALL again during the restore',
        weight: 5,
        strikes: 'Redis',
        losses: 2,
        run: async (_world, _victim, random) => {
          const stream = random.pick(payments);
          await this.flushUntilRestoring(stream, random);
          await this.flush(stream);
        },
      },
      {
        name: 'FLUSHALL, and a pod killed during the restore',
        weight: 2,
        strikes: 'Redis',
        losses: 1,
        run: async (_world, pod, random) => {
          await this.flushUntilRestoring(random.pick(payments), random);
          await pod.child.kill();
          pod.start();
        },
      },
    ];
  }

  /** Saves an RDB file of each shard, for a later fault to put back. */
  async backUp(keys = this.servers.keys): Promise<void> {
    // A file from before a slot moved has keys that its shard no longer serves.
    if (this.layout !== this.servers.slotMoves) this.backups.clear();
    this.layout = this.servers.slotMoves;
    const primaries = await Promise.all(keys.map((key) => this.servers.primaryOf(key)));
    await Promise.all(Array.from(new Set(primaries), (primary) => until('Redis saves', () => ask(primary, 'save'))));
    for (const [place, key] of keys.entries()) {
      const file = readFileSync(join(primaries[place]!.dir, 'dump.rdb'));
      this.backups.set(key, [...(this.backups.get(key) ?? []), file].slice(-BACKUPS_KEPT));
    }
  }

  private async shardOf(key: string): Promise<RedisServer[]> {
    const primary = await this.servers.primaryOf(key);
    return this.servers.partnerOf ? [primary, this.servers.partnerOf(primary)] : [primary];
  }

  private async flush(key: string): Promise<void> {
    await until('Redis is flushed', async () => ask(await this.servers.primaryOf(key), 'flushall'));
  }

  /** A stream is restored before its groups, so a moment after its return they are still on their way. */
  private async flushUntilRestoring(stream: string, random: Random): Promise<void> {
    await this.flush(stream);
    const primary = await this.servers.primaryOf(stream);
    await until('the restore begins', () => ask(primary, 'exists', stream), STALLED);
    await last(random.below(30));
  }

  private async putBack(key: string, random: Random): Promise<void> {
    const isFresh = random.chance(0.5) || this.layout !== this.servers.slotMoves || !this.backups.has(key);
    if (isFresh) await this.backUp([key]);
    // So that even the newest file is behind.
    await last(300 + random.below(500));
    const files = this.backups.get(key)!;
    await replaceData(await this.shardOf(key), isFresh ? files.at(-1) : random.pick(files));
  }

  private async promoteStale(key: string): Promise<void> {
    await this.servers.settled?.();
    const primary = await this.servers.primaryOf(key);
    // The replica cannot connect again. The rule ends with the process.
    await ask(primary, 'acl', 'setuser', 'default', '-psync', '-sync');
    await ask(primary, 'client', 'kill', 'type', 'replica');
    const offset = await offsetOf(primary);
    await last(700);
    await until('the primary is ahead', async () => (await offsetOf(primary)) > offset, STALLED);
    await this.servers.promote!(key);
  }
}
