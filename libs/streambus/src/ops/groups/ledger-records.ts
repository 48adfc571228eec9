import { configError } from '../../core/errors.js';
import { isoTime } from '../topics/entries.js';
import type { RecordedGroup } from './recorded-group.js';

/** What a group's ledger remembers of a business ID. */
export interface LedgerRecord {
  topic: string;
  /** Each partition has a ledger of its own. */
  partition: number;
  /** `'running'` while a consumer holds an event with this business ID. */
  state: 'done' | 'running';
  /** When the business ID was completed, as an ISO time. Null while it is running. */
  doneAt: string | null;
  /** When the ledger will forget it, as an ISO time. Null while it is running, or with a `ttl` of `'forever'`. */
  expiresAt: string | null;
}

export async function readLedger(group: RecordedGroup, field: string): Promise<LedgerRecord[]> {
  assertRedisLedger(group);
  const ttlMs = group.record.ledgerTtlMs ?? Infinity;
  const records: LedgerRecord[] = [];
  for (const target of group.targets) {
    const doneAt = await target.doneAt(field);
    if (doneAt === undefined) continue;
    const place = { topic: target.stream.topic.name, partition: target.stream.partition };
    if (doneAt === 'running') {
      records.push({ ...place, state: 'running', doneAt: null, expiresAt: null });
    } else if (doneAt + ttlMs > (await target.now())) {
      const expiresAt = ttlMs === Infinity ? null : isoTime(doneAt + ttlMs);
      records.push({ ...place, state: 'done', doneAt: isoTime(doneAt), expiresAt });
    }
  }
  return records;
}

/** Gives how many records of completed work it has removed. */
export async function forgetLedger(group: RecordedGroup, field: string): Promise<number> {
  assertRedisLedger(group);
  const removed = await Promise.all(group.targets.map((target) => target.forget(field)));
  return removed.reduce((sum, count) => sum + count, 0);
}

function assertRedisLedger({ name, record }: RecordedGroup): void {
  if (record.ledger === 'redis') return;
  throw configError(
    'not-available',
    record.ledger === 'off'
      ? `Group "${name}" has its ledger turned off, so it remembers no business IDs.`
      : `Group "${name}" keeps its ledger in Postgres. Look in the table streambus_ledger there.`,
  );
}
