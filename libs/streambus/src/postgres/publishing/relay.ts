import type { Logger } from 'pino';
import { type Activity, type Condition, STALLED_AFTER_MS } from '../../core/background/activity.js';
import { type Clock, finishesWithin } from '../../core/time/clock.js';
import { hasCode } from '../../core/errors.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { Loop } from '../../core/background/loop.js';
import type { OutboxRows, WaitingEvent } from './outbox-rows.js';

const SHORTEST_WAIT_MS = 10;

export interface RelayEnv {
  sink: { append(events: readonly EncodedEvent[]): Promise<unknown> };
  logger: Logger;
  clock: Clock;
}

export interface RelayTimes {
  pollIntervalMs: number;
  dedupMs: number;
}

/**
 * Moves committed rows to their streams, oldest first. It polls every 10 ms after this process has added or found a
 * row, then backs off to `pollInterval`. LISTEN would need its own connection, and NOTIFY serializes all commits.
 */
export class Relay<Tx> implements Activity {
  private readonly loop: Loop;
  private waitMs = SHORTEST_WAIT_MS;
  private started = false;
  private added = false;

  constructor(
    private readonly rows: OutboxRows<Tx>,
    private readonly times: RelayTimes,
    private readonly env: RelayEnv,
    readonly name = 'outbox relay',
  ) {
    this.loop = new Loop(this.name, () => this.pass(), env);
  }

  async prepare(): Promise<void> {
    await this.rows.prepare();
    const count = await this.rows.countSetAside();
    if (count > 0) this.env.logger.warn({ count }, 'streambus_outbox holds refused events; see its error column');
  }

  start(): void {
    this.started = true;
    this.loop.start();
  }

  /** A transaction in this process has added rows, and is likely to commit soon. */
  expectCommit(): void {
    this.added = true;
    // Waking on every call would have a busy writer poll without a pause.
    if (this.waitMs > SHORTEST_WAIT_MS * 2) this.loop.wake();
    this.waitMs = SHORTEST_WAIT_MS / 2;
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  condition(): Condition {
    const hung = this.loop.overdueMs > STALLED_AFTER_MS;
    return {
      notReady: this.loop.failure,
      notLive: hung ? 'Postgres has not answered the relay for a minute' : undefined,
    };
  }

  /** Publishes one batch, and says whether there was one. */
  runOnce(): Promise<boolean> {
    return this.rows.withOldest((tx, batch) => this.publish(tx, batch));
  }

  private async pass(): Promise<number> {
    if (await this.runOnce()) {
      this.waitMs = SHORTEST_WAIT_MS / 2;
      return 0;
    }
    return (this.waitMs = Math.min(this.waitMs * 2, this.times.pollIntervalMs));
  }

  /** A process that has added rows publishes the remaining ones before it stops, since it may be the only relay. */
  async drain(drainMs: number): Promise<void> {
    const { clock, logger } = this.env;
    const deadline = clock.now() + drainMs;
    const finish = async () => {
      await this.loop.stop();
      let more = this.started && this.added && this.loop.failureLog.failures === 0;
      while (more && clock.now() < deadline) more = await this.runOnce();
    };
    await finishesWithin(clock, drainMs, finish()).catch((error: unknown) =>
      logger.warn(
        { error: describeFailure(error).message },
        'outbox relay stopped; the remaining events wait for the next relay to run',
      ),
    );
  }

  private async publish(tx: Tx, batch: WaitingEvent[]): Promise<void> {
    const forMs = this.times.dedupMs;
    try {
      // A crash before the commit sends these rows again, and their tokens make them duplicates.
      await this.env.sink.append(batch.map(({ id, event }) => ({ ...event, once: { token: id, forMs } })));
    } catch (error) {
      if (!hasCode(error, 'DUPLICATE_CONFLICT', 'INVALID_EVENT', 'EVENT_TOO_LARGE')) throw error;
      if (batch.length === 1) return this.setAside(tx, batch[0]!, `${error.code}: ${error.message}`);
      // One event got the whole batch refused. Halving the batch finds that event, and keeps the others in order.
      await this.publish(tx, batch.slice(0, batch.length >> 1));
      return this.publish(tx, batch.slice(batch.length >> 1));
    }
    await this.rows.remove(
      tx,
      batch.map(({ id }) => id),
    );
  }

  private async setAside(tx: Tx, { id, event }: WaitingEvent, error: string): Promise<void> {
    await this.rows.setAside(tx, id, error);
    const fields = { outboxId: id, topic: event.topic, type: event.type, error };
    this.env.logger.error(fields, 'outbox event was refused; it stays in streambus_outbox');
  }
}
