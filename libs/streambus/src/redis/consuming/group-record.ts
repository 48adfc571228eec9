import type { GroupDefinition } from '../../core/consuming/group-definition.js';
import type { GroupOptions } from '../../core/consuming/group-options.js';

/** A group as the registry stores it: the options of its latest boot, and every topic that any boot has read. */
export interface GroupRecord {
  /** The group's current name, if it has been renamed. The record is stored under the original name. */
  name?: string;
  topics: string[];
  delivery: GroupOptions['delivery'];
  order: GroupOptions['order'];
  onDead: GroupOptions['onDead'];
  attempts: number;
  /** Where its ledger is. `'store'` is outside Redis. */
  ledger: 'redis' | 'store' | 'off';
  /** How long the ledger remembers. Absent if its records never expire. */
  ledgerTtlMs?: number;
  breaker?: true;
  /** Set if each key or each tenant has its own rate limit. */
  limitsBy?: 'key' | 'tenant';
  saga?: true;
  /** The time of the latest boot, by Redis's clock. After a loss, it tells which of two records is newer. */
  bootMs?: number;
}

/** What one boot says of a group. `mergeRecords` adds the name and the topics that earlier ones gave. */
export function groupRecord(
  { name, storedAs, options, handlers, saga }: GroupDefinition,
  earlier: GroupRecord | undefined,
): GroupRecord {
  const { delivery, order, onDead, retry, ledger } = options;
  const by = options.rateLimit?.by;
  // Records of a ledger that has been turned off still expire.
  const ttlMs = ledger ? ledger.ttlMs : earlier?.ledgerTtlMs;
  return {
    name: name === storedAs ? undefined : name,
    topics: [...handlers.keys()].toSorted(),
    delivery,
    order,
    onDead,
    attempts: retry.attempts,
    ledger: ledger ? (ledger.store ? 'store' : 'redis') : 'off',
    ledgerTtlMs: ttlMs === Infinity ? undefined : ttlMs,
    breaker: options.breaker && true,
    limitsBy: typeof by === 'function' ? 'tenant' : by === 'key' ? by : undefined,
    saga: saga || undefined,
  };
}

/** Two records of one group as one: the options of the later boot, and the topics of both. */
export function mergeRecords(first: GroupRecord | undefined, second: GroupRecord): GroupRecord {
  const [older, newer] = first && (first.bootMs ?? 0) > (second.bootMs ?? 0) ? [second, first] : [first, second];
  return {
    ...newer,
    name: newer.name ?? older?.name,
    topics: [...new Set([...(older?.topics ?? []), ...newer.topics])].toSorted(),
  };
}
