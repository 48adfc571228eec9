import type { Demand } from '../../core/consuming/prefetch.js';
import type { Runner } from '../../core/consuming/runner.js';
import type { LogEnv } from '../../core/env.js';
import type { LogEntry, PageSize, StreamRef } from '../../core/log/log.js';
import { Loop } from '../../core/background/loop.js';
import { compareIds } from '../../core/log/stream-id.js';
import type { Exchanged } from './exchange.js';
import { countWithin, entriesAfter, type Offer, OfferedEntry } from './offer.js';

const PAGE: PageSize = { count: 1_000, bytes: 2 * 1024 * 1024 };

/** Enough to pass quickly over entries that wait, or that the group does not handle. */
const MIN_OFFER = 100;

/** Brings a consumer the entries that only the archive has. Redis still decides who runs which, and in what order. */
export class ArchivedEntries {
  readonly loop: Loop;
  /** All the entries after `after`, up to `through`. */
  private page: { after: string; through: string; entries: OfferedEntry[] } | undefined;
  private wanted: { after: string; to: string } | undefined;
  private isAwaited = false;

  constructor(
    private readonly stream: StreamRef,
    private readonly runner: Runner,
    private readonly env: LogEnv,
    private readonly ring: () => void,
  ) {
    this.loop = new Loop('Reading the archive', () => this.runOnce(), env);
  }

  /** A page is being read, or no exchange has offered it yet. False while the reads fail. */
  get isComing(): boolean {
    return this.isAwaited && this.loop.failureLog.failures === 0;
  }

  /** Called after each exchange. Starts a read if the group's next entries are archived and not loaded yet. */
  follow({ cursor, archivedThrough }: Exchanged, offer: Offer | undefined): void {
    this.wanted =
      archivedThrough === undefined || this.covers(cursor) ? undefined : { after: cursor, to: archivedThrough };
    if (archivedThrough === undefined) this.page = undefined;
    this.isAwaited = this.wanted !== undefined || (this.isAwaited && this.page !== undefined && !offer);
    if (!this.wanted) return;
    this.loop.start();
    this.loop.wake();
  }

  /** Offers the loaded entries after the cursor. */
  offer({ cursor }: Exchanged, { want, bytes }: Demand): Offer | undefined {
    if (!this.covers(cursor)) return undefined;
    const all = entriesAfter(this.page!.entries, cursor);
    const entries = all.slice(0, Math.min(countWithin(all, bytes), Math.max(want, MIN_OFFER)));
    const through = entries.length < all.length ? entries.at(-1)!.id : this.page!.through;
    return { after: cursor, through, entries, room: want };
  }

  /** The entries of the loaded page. */
  get atHand(): readonly LogEntry[] {
    return this.page?.entries ?? [];
  }

  /** Whether the entries that follow an ID are loaded. */
  covers(cursor: string): boolean {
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
