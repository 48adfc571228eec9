import type { Demand } from '../../core/consuming/prefetch.js';
import type { Runner } from '../../core/consuming/runner.js';
import type { LogEntry } from '../../core/log/log.js';
import { compareIds } from '../../core/log/stream-id.js';
import type { BusEnv } from '../bus-env.js';
import type { Exchanged } from './exchange.js';
import type { GroupStream } from './group-stream.js';
import { countWithin, entriesAfter, type Offer, OfferedEntry } from './offer.js';
import type { ReadSize } from './read-size.js';

/** How long another consumer may take from reading entries to offering them, before they are put back for all. */
const PATIENCE_MS = 200;
/** How long to pause after putting back a page of which nothing was admitted. */
const REST_MS = 10;
/** A read may give this many times the bytes that were asked for. The rest is put back. */
const BYTES_EXCESS = 4;

/** What one read gave. */
interface Page extends Offer {
  /** The `connectedAt` of the connection that read the page. A later connection may reach a server without it. */
  link: number;
  /** The entries come from the doorbell. The XREADGROUP that is sent with the offer may or may not get them. */
  isGuess?: boolean;
}

/**
 * Reads a consumer's new entries with plain XREADGROUP, and keeps them until an exchange has admitted them. Exchanges admit in
 * the stream's order, so a page waits for earlier ones of other consumers, and one that will not be offered is put back.
 */
export class Reader {
  /** Entries may be unread. */
  more = true;
  /** When to offer the current page. `lookAt` is when to check whether another consumer's page has been admitted. */
  offerAt = 0;
  lookAt = Infinity;
  restsUntil = 0;
  /** At most two, in stream order. The second was read while the first was on offer. */
  private pages: Page[] = [];
  private reading: Promise<Page | undefined> | undefined;
  private blocker: { id: string; since: number } | undefined;
  /** How many entries to read for each one wanted, based on how many were recently skipped or postponed. */
  private surplus = 1;

  constructor(
    private readonly target: GroupStream,
    private readonly runner: Runner,
    private readonly size: ReadSize,
    private readonly env: Pick<BusEnv, 'redis' | 'clock'>,
    private readonly consumer: { readonly name: string },
  ) {}

  get hasPage(): boolean {
    return this.pages.length > 0;
  }

  /**
   * Reads for the next exchange. `heard` is what the doorbell has brought, and is absent if no entry is expected. Where it can,
   * the read goes along with the exchange, in one round trip.
   */
  async prepare(
    status: Exchanged,
    heard: readonly LogEntry[] | undefined,
    demandWith: (coming: number) => Demand,
  ): Promise<void> {
    const demand = () =>
      demandWith(this.pages.reduce((sum, { room, entries }) => sum + Math.min(room, entries.length), 0));
    // Time alone can change the demand, so each read uses one that was checked. A count of 0 would read the whole stream.
    const wanted = demand();
    if (isRefusing(status) || wanted.want === 0) return;
    if (heard && !this.hasPage) {
      if (heard[0] && !status.hasForeign && compareIds(heard[0].id, status.cursor) > 0) {
        const guessed = heard.slice(0, this.size.count(wanted.want));
        this.pages.push({ ...this.pageOf(guessed, guessed.length), isGuess: true });
        return this.readAlong(wanted);
      }
      const page = await this.readPage(wanted);
      if (page) this.pages.push(page);
    }
    if (this.more && !(this.hasPage && status.hasForeign)) this.readAlong(demand());
  }

  offer(): Offer | undefined {
    if (this.pages[0]?.link !== this.env.redis.connectedAt) this.pages = [];
    return this.pages[0];
  }

  /** Forgets the pages. The next exchange reports their entries as unadmitted, and they are then put back. */
  reset(): void {
    this.pages = [];
    this.reading = undefined;
    this.more = true;
  }

  /** Updates the pages after an exchange. If entries must be put back, returns a function that does so. */
  async follow(
    status: Exchanged,
    offer: Offer | undefined,
    delivered: number,
  ): Promise<(() => Promise<void>) | undefined> {
    const { unadmitted, admitted } = status;
    const [page, reading] = [offer === this.pages[0] ? this.pages.shift() : undefined, this.reading];
    this.reading = undefined;
    const read = await reading;
    if (read) this.pages.push(read);
    const waitedMs = this.noteBlocker(status);
    this.offerAt = 0;

    if (page && admitted !== undefined) {
      this.surplus = Math.max(1, delivered > 0 ? admitted / delivered / 2 : (4 * admitted) / page.room);
      this.dropAdmitted(page, status.cursor);
      if (admitted < page.entries.length) return this.putBack(page.entries[admitted]!.id, status);
    } else if (page && !page.isGuess) {
      const first = firstOf(page);
      this.more = true;
      if (isRefusing(status)) return this.putBack(first, status);
      if (this.blocker && compareIds(this.blocker.id, first) < 0) {
        this.pages.unshift(page);
        this.offerAt = this.env.clock.now() + waitedMs / 4;
      } else if (compareIds(first, status.cursor) <= 0) return () => this.send(first, this.consumer.name);
    }

    if (!unadmitted) return undefined;
    if (this.blocker)
      return waitedMs >= PATIENCE_MS ? this.putBack(unadmitted.id, status, unadmitted.reader) : undefined;
    if (this.pages[0] && firstOf(this.pages[0]) === unadmitted.id) return undefined;
    this.restsUntil = this.env.clock.now() + REST_MS;
    return async () => {
      await this.putBack(unadmitted.id, status)();
      if (page && status.committedThrough && compareIds(page.through, status.committedThrough) > 0)
        await this.setAside();
    };
  }

  /** Puts back every page, for a consumer that may take no more entries. */
  async giveUp(): Promise<void> {
    for (const page of this.pages.splice(0)) await this.send(firstOf(page), this.consumer.name);
    this.more = true;
  }

  /** Returns how long the same unadmitted entry of another consumer has been blocking admission. */
  private noteBlocker({ unadmitted }: Exchanged): number {
    const now = this.env.clock.now();
    if (!unadmitted || unadmitted.reader === this.consumer.name) this.blocker = undefined;
    else if (unadmitted.id !== this.blocker?.id) this.blocker = { id: unadmitted.id, since: now };
    this.lookAt = (this.blocker?.since ?? Infinity) + PATIENCE_MS;
    return now - (this.blocker?.since ?? now);
  }

  /** Drops admitted entries from the next page, which repeats them if the admitted page was a guess or was put back. */
  private dropAdmitted(admitted: Page, cursor: string): void {
    const [next] = this.pages;
    if (!next || compareIds(firstOf(next), cursor) > 0 || compareIds(firstOf(next), firstOf(admitted)) < 0) return;
    next.entries = entriesAfter(next.entries, cursor);
    next.room = Math.max(1, next.room - admitted.entries.length);
    if (next.entries.length === 0) this.pages = [];
  }

  private putBack(id: string, { stuckAt }: Exchanged, reader = this.consumer.name): () => Promise<void> {
    this.reset();
    this.blocker = undefined;
    // Wake nobody if the entry is stuck, or two processes that cannot decode it would wake each other for ever.
    return () => this.send(id, reader, stuckAt !== undefined);
  }

  private async send(id: string, reader: string, quiet = false): Promise<void> {
    await this.target.script('consuming/put-back', { consumer: this.consumer.name, id, reader, quiet });
  }

  private async setAside(): Promise<void> {
    const { key, meta, inbox } = this.target.stream;
    await this.env.redis.script('archiving/set-aside', [key, meta, inbox]);
  }

  private readAlong(demand: Demand): void {
    if (demand.want === 0 || this.pages.length > 1) return;
    if (this.pages[0]) this.pages[0].overlapped = true;
    this.reading = this.readPage(demand);
    // `follow` reports a failed read, unless the exchange has failed too.
    this.reading.catch(() => {});
  }

  private async readPage({ want, bytes, probe }: Demand): Promise<Page | undefined> {
    const count = this.size.count(Math.max(Math.floor(want * this.surplus), probe?.reach ?? 0));
    const entries = await this.target.read(this.consumer.name, count, '>');
    this.more = entries.length === count;
    if (entries.length === 0) return undefined;
    const page = this.pageOf(entries, want);
    this.size.note(page.entries);
    const fitting = countWithin(page.entries, BYTES_EXCESS * bytes);
    if (fitting < entries.length) page.room = Math.min(want, fitting);
    return page;
  }

  private pageOf(read: readonly LogEntry[], room: number): Page {
    const entries = read.map((entry) => new OfferedEntry(entry, this.runner));
    return { entries, through: entries.at(-1)!.id, room, link: this.env.redis.connectedAt };
  }
}

/** Whether exchanges admit nothing from the stream for now. */
function isRefusing({ paused, heldMs, strays, archivedThrough }: Exchanged): boolean {
  return Boolean(paused ?? heldMs ?? strays ?? archivedThrough);
}

function firstOf({ entries }: Page): string {
  return entries[0]!.id;
}
