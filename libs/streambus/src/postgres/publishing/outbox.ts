import type { Activity } from '../../core/background/activity.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { type Duration, parseOptions, positiveDuration } from '../../core/options.js';
import type { Outbox } from '../../core/publishing/ports.js';
import type { OutboxReceipt } from '../../core/publishing/receipt.js';
import { refuseUniqueInTx } from '../../core/publishing/refusal.js';
import type { DueEvent, Schedules } from '../../core/scheduling/schedule.js';
import type { StoreSource } from '../../core/store-source.js';
import { openDatabase, type PostgresOptions, postgresOptionsSchema, type PostgresSource } from '../database.js';
import { OutboxRows } from './outbox-rows.js';
import { intoSchedules, schedulesNamespace, toOutboxRow } from './outbox-schedules.js';
import { Relay, type RelayEnv, type RelayTimes } from './relay.js';

/** Options of `postgresOutbox`. */
export interface PostgresOutboxOptions extends PostgresOptions {
  /** How often an idle relay checks the outbox table for events that another process left behind. Default `'1s'`. */
  pollInterval?: Duration;
  /**
   * How long the bus remembers that an outbox row was published. If a relay crashes, another must run within this time,
   * or the row may be published twice. Default `'7d'`.
   */
  dedup?: Duration;
}

const optionsSchema = postgresOptionsSchema.extend({
  pollInterval: positiveDuration.prefault('1s'),
  dedup: positiveDuration.prefault('7d'),
});

class PostgresOutbox<Tx> implements Outbox {
  private readonly localRelays = new Map<OutboxRows<Tx>, Relay<Tx>>();

  constructor(
    private readonly rows: OutboxRows<Tx>,
    private readonly scheduleRows: OutboxRows<Tx>,
    private readonly times: RelayTimes,
  ) {}

  add(events: readonly EncodedEvent[], tx: unknown): Promise<OutboxReceipt[]> {
    return this.insert(this.rows, events, tx as Tx);
  }

  async schedule(event: DueEvent, tx: unknown): Promise<OutboxReceipt> {
    return (await this.insert(this.scheduleRows, [toOutboxRow(event)], tx as Tx))[0]!;
  }

  async hasWaiting(): Promise<boolean> {
    return (await this.rows.hasWaiting()) || this.scheduleRows.hasWaiting();
  }

  relays(env: RelayEnv & { schedules: Schedules }): Activity[] {
    const { rows, scheduleRows, times } = this;
    const sink = intoSchedules(env.schedules);
    this.localRelays.set(rows, new Relay(rows, times, env));
    this.localRelays.set(scheduleRows, new Relay(scheduleRows, times, { ...env, sink }, 'outbox relay of schedules'));
    return [...this.localRelays.values()];
  }

  private async insert(rows: OutboxRows<Tx>, events: readonly EncodedEvent[], tx: Tx): Promise<OutboxReceipt[]> {
    refuseUniqueInTx(events);
    const ids = await rows.insert(tx, events);
    this.localRelays.get(rows)?.expectCommit();
    return events.map(({ topic }, index) => ({ topic, outboxId: ids[index]! }));
  }
}

/**
 * Creates the store for the module's `outbox` option. `publish(event, { tx })` then writes the event to a table in your
 * transaction. After the commit, a background relay publishes each event once, and the events of one key in commit
 * order. Boot fails with `INVALID_CONFIG` if `source` is neither a pool nor a `TransactionRunner`, or if the tables are
 * of another version and cannot be upgraded.
 */
export function postgresOutbox<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOutboxOptions = {},
): StoreSource<Outbox> {
  const { createTables, pollInterval, dedup } = parseOptions(optionsSchema, options, 'postgresOutbox');
  return {
    open(resolve, namespace) {
      const database = openDatabase(source, resolve, 'postgresOutbox');
      const rowsOf = (name: string) => new OutboxRows(database, name, createTables);
      return new PostgresOutbox(rowsOf(namespace), rowsOf(schedulesNamespace(namespace)), {
        pollIntervalMs: pollInterval,
        dedupMs: dedup,
      });
    },
  };
}
