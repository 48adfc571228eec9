import type { ArchiveAccess } from '../../core/archiving/archive-access.js';
import { backoffMs, RECONNECT_BACKOFF } from '../../core/time/backoff.js';
import { finishesWithin } from '../../core/time/clock.js';
import type { Delivery, Outcome } from '../../core/consuming/delivery.js';
import type { Demand } from '../../core/consuming/prefetch.js';
import type { Runner } from '../../core/consuming/runner.js';
import type { LogEnv } from '../../core/env.js';
import { sizeOfFields } from '../../core/events/entry.js';
import type { PageSize, StreamRef } from '../../core/log/log.js';
import { Loop } from '../../core/background/loop.js';
import { compareIds } from '../../core/log/stream-id.js';
import { FailureLog } from '../../core/background/failure-log.js';
import type { Exchanged } from './exchange.js';
import { entriesAfter, type Offer, OfferedEntry, offerOf } from './offer.js';

const PAGE: PageSize = { count: 1_000, bytes: 2 * 1024 * 1024 };

const FILL_MS = 1_000;

/** Brings a consumer the entries that only the archive has. Redis still decides who runs which, and in what order. */
export class ArchivedEntries {
  readonly loop: Loop;
  /** Of single entries. */
  private readonly failureLog: FailureLog;
  /** All the entries after `after`, up to `through`. */
  private page: { after: string; through: string; entries: OfferedEntry[] } | undefined;
  private wanted: { after: string; to: string } | undefined;

  constructor(
    private readonly stream: StreamRef,
    private readonly runner: Runner,
    private readonly env: LogEnv & { archive: ArchiveAccess },
    private readonly ring: () => void,
  ) {
    this.loop = new Loop('Reading the archive', () => this.runOnce(), env);
    this.failureLog = new FailureLog('Reading an archived event', env.logger, env.clock);
  }

  /** Why the archive cannot be read, while this consumer still tries to. */
  get failure(): string | undefined {
    return this.loop.failureLog.reason ?? this.failureLog.recentReason;
  }

  /** Takes an exchange's news, and begins to read if the group's next entries are archived and not at hand. */
  follow({ cursor, archivedThrough }: Exchanged): void {
    this.wanted =
      archivedThrough === undefined || this.covers(cursor) ? undefined : { after: cursor, to: archivedThrough };
    if (archivedThrough === undefined) this.page = undefined;
    if (!this.wanted) return;
    this.loop.start();
    this.loop.wake();
  }

  /** The entries after the cursor, as far as they are at hand. */
  offer({ cursor }: Exchanged, demand: Demand): Offer | undefined {
    if (!this.covers(cursor)) return undefined;
    const { through, entries } = this.page!;
    return offerOf({ source: 'archive', after: cursor, through, entries: entriesAfter(entries, cursor) }, demand);
  }

  /** Gives deliveries their bodies, from the page at hand or with one query. What that leaves is for `run`. */
  async fill(deliveries: Delivery[]): Promise<Delivery[]> {
    const { archive, clock } = this.env;
    const bodies = new Map(this.page?.entries.map(({ id, fields }) => [id, fields]));
    const lacking = deliveries.filter(({ id, fields }) => fields.length === 0 && !bodies.has(id)).map(({ id }) => id);
    if (lacking.length > 0) {
      const finding = archive
        .ask((store) => store.find(this.stream, lacking, PAGE.bytes))
        .then((found) => {
          for (const { id, fields } of found) bodies.set(id, fields);
        });
      // The lease is not renewed meanwhile.
      await finishesWithin(
        clock,
        Math.min(FILL_MS, this.runner.parts.options.leaseMs / 4),
        finding.catch(() => {}),
      );
    }
    return deliveries.map((delivery) => withBody(delivery, bodies.get(delivery.id)));
  }

  /** Runs a delivery without a body, such as a retry. While the archive is away it goes back, at no cost. */
  async run(delivery: Delivery): Promise<Outcome> {
    const { failureLog } = this;
    let fields: string[] | undefined;
    try {
      fields = await this.env.log.entry(this.stream, delivery.id);
      failureLog.succeeded();
    } catch (error) {
      failureLog.failed(error);

      return { outcome: 'hand-back', delayMs: backoffMs(RECONNECT_BACKOFF, failureLog.failures) };
    }
    delivery.fields = fields ?? [];
    return this.runner.run(delivery);
  }

  private covers(cursor: string): boolean {
    return (
      this.page !== undefined && compareIds(this.page.after, cursor) <= 0 && compareIds(cursor, this.page.through) < 0
    );
  }

  private async runOnce(): Promise<number> {
    const { wanted } = this;
    if (!wanted || this.covers(wanted.after)) return Infinity;
    const { entries, ended } = await this.env.log.page(this.stream, { ...wanted, ...PAGE });
    const through = ended ? wanted.to : entries.at(-1)!.id;
    this.page = { after: wanted.after, through, entries: entries.map((entry) => new OfferedEntry(entry, this.runner)) };
    this.ring();
    return Infinity;
  }
}

function withBody(delivery: Delivery, fields: string[] | undefined): Delivery {
  return fields ? { ...delivery, fields, size: sizeOfFields(fields) } : delivery;
}
