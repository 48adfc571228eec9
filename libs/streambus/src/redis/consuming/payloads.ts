import { ArchiveAccess } from '../../core/archiving/archive-access.js';
import { FailureLog } from '../../core/background/failure-log.js';
import type { Delivery, Outcome } from '../../core/consuming/delivery.js';
import type { Runner } from '../../core/consuming/runner.js';
import type { LogEnv } from '../../core/env.js';
import { sizeOfFields } from '../../core/events/entry.js';
import type { LogEntry } from '../../core/log/log.js';
import { backoffMs, RECONNECT_BACKOFF } from '../../core/time/backoff.js';
import { finishesWithin } from '../../core/time/clock.js';
import type { GroupStream } from './group-stream.js';
import type { ReadSize } from './read-size.js';

const FILL_BYTES = 2 * 1024 * 1024;
const FILL_MS = 1_000;

/** Reads the entries that a consumer is given after they have waited, since an exchange gives only their IDs. */
export class Payloads {
  readonly failureLog: FailureLog;

  constructor(
    private readonly target: GroupStream,
    private readonly runner: Runner,
    private readonly size: ReadSize,
    private readonly env: LogEnv & { archive: ArchiveAccess },
  ) {
    this.failureLog = new FailureLog('Reading an event that has waited', env.logger, env.clock);
  }

  /** Reads the deliveries' missing fields, within a time and size limit. `run` reads any that are still missing. */
  async fill(deliveries: Delivery[], atHand: readonly LogEntry[]): Promise<Delivery[]> {
    const found = new Map(atHand.map(({ id, fields }) => [id, fields]));
    const lacking = deliveries.filter(({ id, fields }) => fields.length === 0 && !found.has(id)).map(({ id }) => id);
    // The lease is not renewed meanwhile.
    const patienceMs = Math.min(FILL_MS, this.runner.parts.options.leaseMs / 4);
    await finishesWithin(
      this.env.clock,
      patienceMs,
      this.find(lacking, found).catch(() => {}),
    );
    return deliveries.map((delivery) => {
      const fields = delivery.fields.length === 0 && found.get(delivery.id);
      return fields ? { ...delivery, fields, size: sizeOfFields(fields) } : delivery;
    });
  }

  /** Reads a delivery's fields and runs it. If the read fails, the entry is handed back without costing an attempt. */
  async run(delivery: Delivery): Promise<Outcome> {
    const { failureLog } = this;
    try {
      delivery.fields = (await this.env.log.entry(this.target.stream, delivery.id)) ?? [];
      failureLog.succeeded();
    } catch (error) {
      failureLog.failed(error);
      return { outcome: 'hand-back', delayMs: backoffMs(RECONNECT_BACKOFF, failureLog.failures) };
    }
    return this.runner.run(delivery);
  }

  private async find(ids: readonly string[], found: Map<string, string[]>): Promise<void> {
    const { archive } = this.env;
    let [asked, bytes] = [0, FILL_BYTES];
    while (asked < ids.length && bytes > 0) {
      const entries = await this.target.entries(ids.slice(asked, (asked += this.size.count(ids.length - asked))));
      const sized = entries.map(({ fields }) => ({ size: sizeOfFields(fields) }));
      this.size.note(sized);
      for (const { size } of sized) bytes -= size;
      for (const { id, fields } of entries) found.set(id, fields);
    }
    const archived = ids.slice(0, asked).filter((id) => !found.has(id));
    if (archived.length === 0 || !archive.given) return;
    for (const { id, fields } of await archive.ask((store) => store.find(this.target.stream, archived, FILL_BYTES)))
      found.set(id, fields);
  }
}
