import type { Demand } from '../../core/consuming/prefetch.js';
import type { Runner } from '../../core/consuming/runner.js';
import { sizeOfFields, type StreamEntry } from '../../core/events/entry.js';
import { compareIds, ZERO_ID } from '../../core/stream-id.js';
import type { BusEnv } from '../bus-env.js';
import { replyCode } from '../redis-error.js';
import type { Exchanged } from './exchange.js';
import type { GroupStream } from './group-stream.js';
import { entriesAfter, type Offer, offerOf } from './offer.js';

/** As lua/consuming/lib/group.lua names it. */
const STRAYS = 'streambus-strays';
const MAX_READ = 200;
const READ_BYTES = 512 * 1024;
/** What was read earlier may have been deleted since, or lost in a failover. */
const FRESH_MS = 1_000;

type Page = Pick<Offer, 'source' | 'after' | 'entries'> & { readAt: number };

/** Reads the entries that only the application can place, for a consumer to offer: strays, and those of other programs. */
export class ReadAhead {
  private page: Page | undefined;
  private cursor = ZERO_ID;
  private wanted: 'stream' | 'strays' | undefined;
  /** An entry's size is known only once it is read, so reads start small. */
  private count = 4;

  constructor(
    private readonly target: GroupStream,
    private readonly runner: Runner,
    private readonly env: Pick<BusEnv, 'redis' | 'clock'>,
  ) {}

  /** The next fetch needs a `read` first. */
  get isDue(): boolean {
    return this.wanted !== undefined && this.left().length === 0;
  }

  /** Takes an exchange's news. */
  follow({ cursor, more, strays, wantsOffer, stuckAt }: Exchanged): void {
    this.cursor = cursor;
    if (more !== undefined) this.wanted = strays ? 'strays' : wantsOffer || stuckAt ? 'stream' : undefined;
    if (this.wanted && this.wanted !== this.page?.source) this.page = undefined;
  }

  /** Forgets what it has read, as Redis may be another by now. */
  reset(): void {
    this.page = this.wanted = undefined;
  }

  async read(): Promise<void> {
    const { redis, clock } = this.env;
    const { wanted: source = 'stream', cursor: after } = this;
    const entries =
      source === 'strays'
        ? await this.readStrays()
        : await redis.call<StreamEntry[]>('XRANGE', this.target.stream.key, `(${after}`, '+', 'COUNT', this.count);
    const largest = Math.max(1, ...entries.map(([, fields]) => sizeOfFields(fields)));
    this.count = Math.min(MAX_READ, 4 * Math.max(1, entries.length), Math.ceil(READ_BYTES / largest));
    this.page = { source, after, entries, readAt: clock.now() };
  }

  offer(demand: Demand): Offer | undefined {
    const entries = this.left();
    const source = this.page?.source;
    if (entries.length === 0 || source === 'strays') this.page = undefined;
    if (entries.length === 0) return undefined;
    return offerOf({ source: source!, after: this.cursor, through: entries.at(-1)![0], entries }, demand, this.runner);
  }

  private left(): readonly StreamEntry[] {
    const { page, cursor } = this;
    if (!page || this.env.clock.now() - page.readAt > FRESH_MS) return [];
    if (page.source === 'strays') return page.entries;
    return compareIds(cursor, page.after) < 0 ? [] : entriesAfter(page.entries, cursor);
  }

  private async readStrays(): Promise<StreamEntry[]> {
    const { group, stream } = this.target;
    type Reply = [key: string, entries: [id: string, fields: string[] | null][]][];
    const reply = await this.env.redis
      .call<Reply>('XREADGROUP', 'GROUP', group, STRAYS, 'COUNT', this.count, 'STREAMS', stream.key, ZERO_ID)
      // The exchange finds that out too, and creates the group.
      .catch((error: unknown): Reply => {
        if (replyCode(error) === 'NOGROUP') return [];
        throw error;
      });
    // One that was deleted waits like any other, and is reported when its turn comes.
    return (reply[0]?.[1] ?? []).map(([id, fields]) => [id, fields ?? []]);
  }
}
