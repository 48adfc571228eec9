import type { Activity } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import type { BusEnv } from '../bus-env.js';
import { groupKeys } from '../consuming/group-keys.js';
import type { GroupRecord } from '../consuming/group-record.js';
import type { Stream } from '../namespace/keys.js';
import { takeTurns } from './take-turns.js';

const MIN_INTERVAL_MS = 250;
const MAX_INTERVAL_MS = 10_000;

/** A hash whose records expire. Redis 7.0 cannot expire a field by itself. */
interface ExpiringHash {
  key: string;
  /** How long a record lasts after the timestamp that its value begins with. */
  ttlMs: number;
  intervalMs: number;
  /** Where the sweep's place is kept. */
  place: { key: string; field: string };
}

/** Removes expired business IDs, tokens and ledger records from the topics that this process uses. */
export class Sweeper implements Activity {
  readonly name = 'sweep';
  readonly mainLoop: Loop;
  private dueAt = new Map<string, number>();

  constructor(private readonly env: BusEnv) {
    this.mainLoop = new Loop('Removing expired records', (stopping) => this.runOnce(stopping), env);
  }

  async runOnce(stopping: AbortSignal): Promise<number> {
    const { clock } = this.env;
    const hashes = await this.hashes();
    const now = clock.now();
    this.dueAt = new Map(hashes.map(({ key, intervalMs }) => [key, this.dueAt.get(key) ?? now + intervalMs]));
    const due = hashes.filter(({ key }) => this.dueAt.get(key)! <= now);
    await takeTurns(
      due.map((hash) => () => this.sweep(hash)),
      clock,
      stopping,
    );
    // Rounded up, so that hashes which fall due moments apart share a pass.
    const next = [...this.dueAt.values()].reduce((a, b) => Math.min(a, b), now + MAX_INTERVAL_MS);
    return Math.ceil((next - clock.now()) / MIN_INTERVAL_MS) * MIN_INTERVAL_MS;
  }

  private async sweep({ key, ttlMs, intervalMs, place }: ExpiringHash): Promise<boolean> {
    const { redis, clock } = this.env;
    const more = (await redis.script('retention/sweep', [key, place.key], [place.field, ttlMs, intervalMs])) === 'more';
    if (!more) this.dueAt.set(key, clock.now() + intervalMs);
    return more;
  }

  private async hashes(): Promise<ExpiringHash[]> {
    const { topics, registry } = this.env;
    if (topics.used().length === 0) return [];
    const groups = await registry.list<GroupRecord>('group');
    return topics.used().flatMap((topic) => topics.streams(topic).flatMap((stream) => hashesOf(stream, groups)));
  }
}

function hashesOf(stream: Stream, groups: ReadonlyMap<string, GroupRecord>): ExpiringHash[] {
  const { topic, dedup, once, meta } = stream;
  const hashes: ExpiringHash[] = [
    { key: dedup, ...lasting(topic.dedupMs), place: { key: meta, field: 'dedupSweep' } },
    // A token begins with its expiry.
    { key: once, ...lasting(topic.dedupMs), ttlMs: 0, place: { key: meta, field: 'onceSweep' } },
  ];
  for (const [group, { topics, ledgerTtlMs }] of groups) {
    if (ledgerTtlMs === undefined || !topics.includes(topic.name)) continue;
    const { ledger, state } = groupKeys(stream, group);
    hashes.push({ key: ledger, ...lasting(ledgerTtlMs), place: { key: state, field: 'ledgerSweep' } });
  }
  return hashes;
}

function lasting(ttlMs: number): Pick<ExpiringHash, 'ttlMs' | 'intervalMs'> {
  return { ttlMs, intervalMs: Math.min(MAX_INTERVAL_MS, Math.max(MIN_INTERVAL_MS, ttlMs / 10)) };
}
