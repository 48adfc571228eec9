import type { Activity } from '../../core/activity.js';
import { configError } from '../../core/errors.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { type Duration, parseOptions, positiveDuration } from '../../core/options.js';
import type { Outbox } from '../../core/publishing/ports.js';
import type { OutboxReceipt } from '../../core/publishing/receipt.js';
import type { StoreSource } from '../../core/store-source.js';
import { openDatabase, type PostgresOptions, postgresOptionsSchema, type PostgresSource } from '../database.js';
import { OutboxRows } from './outbox-rows.js';
import { Relay, type RelayEnv, type RelayTimes } from './relay.js';

/** Options of `postgresOutbox`. */
export interface PostgresOutboxOptions extends PostgresOptions {
  /** How often an idle relay looks for rows that another process left behind. Default `'1s'`. */
  pollInterval?: Duration;
  /** How long Redis remembers a relayed row. After a relay's crash, another must run within this time. Default `'7d'`. */
  dedup?: Duration;
}

const optionsSchema = postgresOptionsSchema.extend({
  pollInterval: positiveDuration.prefault('1s'),
  dedup: positiveDuration.prefault('7d'),
});

class PostgresOutbox<Tx> implements Outbox {
  private localRelay: Relay<Tx> | undefined;

  constructor(
    private readonly rows: OutboxRows<Tx>,
    private readonly times: RelayTimes,
  ) {}

  async add(events: readonly EncodedEvent[], tx: unknown): Promise<OutboxReceipt[]> {
    // An event has one token, and the relay needs it to publish the row once.
    if (events.some((event) => event.once)) {
      throw configError('bad-option', 'The options "unique" and "tx" do not combine. Use a business ID.');
    }
    const ids = await this.rows.insert(tx as Tx, events);
    this.localRelay?.expectCommit();
    return events.map(({ topic }, index) => ({ topic, outboxId: ids[index]! }));
  }

  hasWaiting(): Promise<boolean> {
    return this.rows.hasWaiting();
  }

  relay(env: RelayEnv): Activity {
    return (this.localRelay = new Relay(this.rows, this.times, env));
  }
}

/**
 * The module's `outbox`. `publish(event, { tx })` then writes the event in your transaction, and a relay publishes it
 * after the commit: once, and in each key's commit order. Boot fails with `INVALID_CONFIG` if the source is neither a
 * pool nor a runner, or if the tables are of another version and cannot be upgraded.
 */
export function postgresOutbox<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOutboxOptions = {},
): StoreSource<Outbox> {
  const { createTables, pollInterval, dedup } = parseOptions(optionsSchema, options, 'postgresOutbox');
  return {
    open(resolve, namespace) {
      const rows = new OutboxRows(openDatabase(source, resolve, 'postgresOutbox'), namespace, createTables);
      return new PostgresOutbox(rows, { pollIntervalMs: pollInterval, dedupMs: dedup });
    },
  };
}
