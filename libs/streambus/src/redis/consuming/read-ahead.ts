import { finishesWithin } from '../../core/time/clock.js';
import type { Demand } from '../../core/consuming/prefetch.js';
import type { Runner } from '../../core/consuming/runner.js';
import type { LogEntry } from '../../core/log/log.js';
import { compareIds, MAX_ID, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../bus-env.js';

import { replyCode } from '../connection/redis-error.js';
import type { Exchanged } from './exchange.js';
import type { GroupStream } from './group-stream.js';
import { entriesAfter, MIN_OFFER, type Offer, OfferedEntry, offerOf } from './offer.js';

/** As lua/consuming/lib/group.lua names it. */
const STRAYS = 'streambus-strays';
/** Were all entries as large as the largest of the last read, the next would be at most this many times its bytes. */
const WORST_EXCESS = 16;
/** What was read earlier may have been deleted since. */
const FRESH_MS = 1_000;
/** An offer has a fixed cost, which only a fetch of this many entries or bytes makes good. */
const [PAYING_COUNT, PAYING_BYTES] = [50, 32 * 1024];
/** After this many such fetches in a row, with no other consumer's in between, it expects the next entries too. */
const UNDISTURBED = 3;
/** A script can read a backlog too. So that read is not waited for long, nor tried again for many fetches if it fails. */
const PATIENCE_MS = 100;
const RESPITE = 200;

interface Page extends Offer {
  /** When the link for exchanges was made. A later one may lead to a server that never had these entries. */
  link: number;
  readAt: number;
  /** The last read gave as many as it asked for. */
  more: boolean;
}

/**
 * Reads entries for a consumer to offer: those that only the application can place, and those of a backlog for which no
 * other consumer competes. Of competitors' offers all but one would be in vain, so a script reads for them.
 */
export class ReadAhead {
  private page: Page | undefined;
  private reading: Promise<void> | undefined;
  private cursor = ZERO_ID;
  /** The last ID that it may read. */
  private end = MAX_ID;
  /** Where the entries are that only an offer can place. */
  private needed: 'stream' | 'strays' | undefined;
  private undisturbed = 0;
  /** An entry's size is known only once it is read, so reads start small. */
  private last = { count: 1, size: 1 };

  constructor(
    private readonly target: GroupStream,
    private readonly runner: Runner,
    private readonly env: Pick<BusEnv, 'redis' | 'ranges' | 'clock'>,
  ) {}

  /** The next fetch should have a `read` first. */
  get isDue(): boolean {
    return (this.needed !== undefined || this.isAlone) && this.fresh() === undefined;
  }

  /** Takes an exchange's news. */
  follow(status: Exchanged, fetched: { count: number; bytes: number }): void {
    const { from, cursor, more, newWaits, strays, wantsOffer, stuckAt, archivedThrough } = status;
    const pays = fetched.count >= PAYING_COUNT || fetched.bytes >= PAYING_BYTES;
    const wentOn = pays && from === this.cursor && newWaits && !archivedThrough;
    if (from !== undefined) this.undisturbed = wentOn ? this.undisturbed + 1 : Math.min(this.undisturbed, 0);
    if (more !== undefined) this.needed = strays ? 'strays' : wantsOffer || stuckAt ? 'stream' : undefined;
    this.cursor = cursor;
    this.end = status.committedThrough ?? MAX_ID;
    const { page } = this;
    if (page?.source === 'stream' && this.needed !== 'strays' && reaches(page, cursor))
      Object.assign(page, { after: cursor, entries: entriesAfter(page.entries, cursor) });
    else this.page = undefined;
  }

  /** Forgets what it has read, as Redis may be another by now. */
  reset(): void {
    this.page = this.needed = undefined;
    this.undisturbed = 0;
  }

  async read(demand: Demand): Promise<void> {
    if (this.needed) return this.lengthen(this.startPage(this.needed), demand);
    this.reading ??= this.readOn(this.startPage('stream'), demand);
    if (!(await finishesWithin(this.env.clock, PATIENCE_MS, this.reading))) this.undisturbed = 0;
  }

  /** In a backlog it also begins to read the next offer, for Node to parse while Redis works on this one. */
  offer(demand: Demand): Offer | undefined {
    const page = this.fresh();
    if (page?.source !== 'stream') this.page = undefined;
    else if (this.isAlone && this.isShort(page, demand)) this.reading ??= this.readOn(page, demand);
    return page && offerOf(page, demand);
  }

  private get isAlone(): boolean {
    return this.undisturbed >= UNDISTURBED;
  }

  private startPage(source: Page['source']): Page {
    const { cursor } = this;
    const link = this.env.redis.connectedAt;
    return (this.page = { source, after: cursor, through: cursor, entries: [], link, readAt: 0, more: true });
  }

  private isShort(page: Page, demand: Demand): boolean {
    return page === this.page && page.more && page.entries.length < 2 * this.countFor(demand);
  }

  private async readOn(page: Page, demand: Demand): Promise<void> {
    try {
      do await this.lengthen(page, demand);
      while (this.isShort(page, demand));
    } catch {
      this.undisturbed = -RESPITE;
    }
    this.reading = undefined;
  }

  private async lengthen(page: Page, demand: Demand): Promise<void> {
    const { ranges, clock } = this.env;
    const count = this.countFor(demand);
    const read = await (page.source === 'strays'
      ? this.readStrays(count)
      : ranges.read(this.target.stream.key, { after: page.through, to: this.end, count }));
    const entries = read.map((entry) => new OfferedEntry(entry, this.runner));
    if (entries.length > 0) this.last = { count: entries.length, size: sizeToExpect(entries) };
    page.entries = page.entries.concat(entries);
    page.through = entries.at(-1)?.id ?? page.through;
    page.readAt = clock.now();
    page.more = entries.length === count;
  }

  private fresh(): Page | undefined {
    const { page } = this;
    const { clock, redis } = this.env;
    return page?.entries.length && page.link === redis.connectedAt && clock.now() - page.readAt <= FRESH_MS
      ? page
      : undefined;
  }

  private countFor({ want, bytes }: Demand): number {
    const { count, size } = this.last;
    return Math.ceil(Math.min(Math.max(want, MIN_OFFER), 4 * count, bytes / size));
  }

  private async readStrays(count: number): Promise<LogEntry[]> {
    const { group, stream } = this.target;
    type Reply = [key: string, entries: [id: string, fields: string[] | null][]][];
    const reply = await this.env.redis
      .call<Reply>('XREADGROUP', 'GROUP', group, STRAYS, 'COUNT', count, 'STREAMS', stream.key, ZERO_ID)
      // The exchange finds that out too, and creates the group.
      .catch((error: unknown): Reply => {
        if (replyCode(error) === 'NOGROUP') return [];
        throw error;
      });
    // One that was deleted waits like any other, and is reported when its turn comes.
    return (reply[0]?.[1] ?? []).map(([id, fields]) => ({ id, fields: fields ?? [] }));
  }
}

function reaches({ after, through }: Page, cursor: string): boolean {
  return compareIds(after, cursor) <= 0 && compareIds(cursor, through) <= 0;
}

function sizeToExpect(entries: readonly OfferedEntry[]): number {
  const mean = entries.reduce((sum, { size }) => sum + size, 0) / entries.length;
  return Math.max(1, mean, ...entries.map(({ size }) => size / WORST_EXCESS));
}
