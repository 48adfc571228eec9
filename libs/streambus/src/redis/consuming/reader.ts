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
/** After it has put back entries of which none was admitted. */
const REST_MS = 10;
/** A read may give this many times the bytes that were asked for. The rest is put back. */
const BYTES_EXCESS = 4;

/** What one read gave. */
interface Page extends Offer {
  /** When the link was made. A later one may lead to a server that never had these entries. */
  link: number;
  /** The doorbell has heard of its entries, which the read that goes with the offer may or may not get. */
  isGuess?: boolean;
}

/**
 * Reads a consumer's new entries with plain XREADGROUP, and keeps them until an exchange has admitted them. Exchanges admit in
 * the stream's order, so a page waits for earlier ones of other consumers, and one that will not be offered is put back.
 */
export class Reader {
  /** Entries may be unread. */
  more = true;
  /** When the next exchange should offer the page at hand, or look whether another consumer's has been admitted. */
  offerAt = 0;
  lookAt = Infinity;
  restsUntil = 0;
  /** In their order. The second was read while the first was on offer. */
  private pages: Page[] = [];
  private reading: Promise<Page | undefined> | undefined;
  private blocker: { id: string; since: number } | undefined;
  /** How many entries to read for each that is wanted, going by how many have lately been passed over. */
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
    if (isRefusing(status) || demand().want === 0) return;
    if (heard && !this.hasPage) {
      if (heard[0] && !status.hasForeign && compareIds(heard[0].id, status.cursor) > 0) {
        const wanted = demand();
        const guessed = heard.slice(0, this.size.count(wanted.want));
        this.pages.push({ ...this.pageOf(guessed, guessed.length), isGuess: true });
        return this.readAlong(wanted);
      }
      const page = await this.readPage(demand());
      if (page) this.pages.push(page);
    }
    if (this.more && !(this.hasPage && status.hasForeign)) this.readAlong(demand());
  }

  offer(): Offer | undefined {
    if (this.pages[0]?.link !== this.env.redis.connectedAt) this.pages = [];
    return this.pages[0];
  }

  /** Forgets what it has read. The next exchange finds that unadmitted, and it is then put back. */
  reset(): void {
    this.pages = [];
    this.reading = undefined;
    this.more = true;
  }

  /** Takes an exchange's news. Gives the work that is left of it, if entries must be put back. */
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

  /** For a consumer that may take no more. */
  async giveUp(): Promise<void> {
    for (const page of this.pages.splice(0)) await this.send(firstOf(page), this.consumer.name);
    this.more = true;
  }

  /** Gives for how long the same entry of another reader has been first in line. */
  private noteBlocker({ unadmitted }: Exchanged): number {
    const now = this.env.clock.now();
    if (!unadmitted || unadmitted.reader === this.consumer.name) this.blocker = undefined;
    else if (unadmitted.id !== this.blocker?.id) this.blocker = { id: unadmitted.id, since: now };
    this.lookAt = (this.blocker?.since ?? Infinity) + PATIENCE_MS;
    return now - (this.blocker?.since ?? now);
  }

  /** The next page repeats an admitted one that was a guess, or that had been put back meanwhile. */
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
    // Or two processes that cannot place an entry would wake each other for ever.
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
    // `follow` reports a failure, unless the exchange has met it too.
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
