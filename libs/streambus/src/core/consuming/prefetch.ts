import type { Dispatcher } from './dispatcher.js';
import type { Holdings } from './holdings.js';

/** A process holds about this much work: enough to batch fast handlers, and little enough to spread slow ones over pods. */
const AHEAD_MS = 100;
/** Work that would take this long to reach goes back for other pods. */
const TOO_FAR_AHEAD_MS = 1_000;
const MAX_HELD = 1_000;
/** Up to this many busy streams may each hold the full `MAX_HELD`, so that their batches stay large. */
const FULL_STREAMS = 6;
/** With batches: enough for some to run while the next fills. */
const HELD_BATCHES = 4;
const MAX_HELD_BYTES = 16 * 1024 * 1024;
/** One exchange is one script, which should hold Redis for a few milliseconds. */
const MAX_BATCH = 400;
/** With this many queued, a fetch can wait until it is worth its fixed cost. */
const STOCK = 100;
const MAX_BATCH_BYTES = 512 * 1024;

/** What to ask of the next exchange. */
export interface Demand {
  want: number;
  bytes: number;
  /** The most waiting entries to deliver for one key. */
  depth: number;
  /** The most waiting entries to deliver while new ones are unread. */
  share: number;
  /** Of the waiting entries, the newest come first. */
  newestFirst?: boolean;
  /**
   * For a breaker's probe. `reach` new entries are read, and all but the last are postponed. `lot`, from 0 to 1, picks
   * one of the keys that are due.
   */
  probe?: { reach: number; lot?: number };
}

export const NO_DEMAND: Demand = { want: 0, bytes: 0, depth: 0, share: 0 };

/** Sizes what one stream's consumer holds by the speed of the group's handlers, within a bound in entries and in bytes. */
export class Prefetch {
  private entrySize = 0;

  constructor(
    private readonly holdings: Holdings,
    private readonly dispatcher: Dispatcher,
    private readonly concurrency: number,
    /** How many of the group's streams have work. They share its bounds. */
    private readonly busyStreams: () => number,
    /** The size of the group's largest batch handler, or 1. */
    private readonly batchSize: number,
  ) {}

  get isStocked(): boolean {
    return this.holdings.queued >= STOCK;
  }

  fetched(count: number, bytes: number): void {
    if (count > 0) this.entrySize = bytes / count;
  }

  /** `coming` is the number of entries that have been read but not yet delivered. They count as held. */
  demand(coming: number): Demand {
    const { holdings, concurrency, batchSize } = this;
    const streams = Math.max(1, this.busyStreams());
    const depth = this.depth();
    const most = Math.ceil(
      Math.max(MAX_HELD * Math.min(streams, FULL_STREAMS), 2 * concurrency, HELD_BATCHES * batchSize) / streams,
    );
    const limit = Math.min(most, Math.ceil((concurrency * Math.max(2 * batchSize, depth)) / streams));
    // Starving: slots are free, but every held entry waits behind a running one. Fetch more, so other keys can run.
    const starving = coming === 0 && this.starving();
    const room = starving
      ? Math.min(Math.max(limit - holdings.count, concurrency), most + concurrency - holdings.count)
      : limit - holdings.count - coming;
    const bytes = Math.min(MAX_BATCH_BYTES, Math.ceil(MAX_HELD_BYTES / streams) - holdings.bytes);
    const stock = holdings.queued + coming;
    const canWait = !starving && stock >= STOCK && room < Math.min(MAX_BATCH, 2 * stock);
    if (room <= 0 || bytes <= 0 || canWait) return NO_DEMAND;
    const share = Math.max(0, Math.ceil(limit / 2) - holdings.lateCount);
    return { share, want: Math.min(room, MAX_BATCH, Math.ceil(bytes / (this.entrySize || 1))), bytes, depth };
  }

  /** Gives back entries that this process would not reach soon. Call it right before taking a settlement. */
  shedSurplus(): void {
    const { holdings, dispatcher, batchSize } = this;
    const concurrency = this.concurrency * batchSize;
    if (holdings.queued === 0) return;
    const slow = dispatcher.runningFor(AHEAD_MS);
    const depth = this.starving() ? this.depth() : Infinity;
    if (slow.size > 0 || depth < Infinity)
      holdings.trimBusyLanes((running) => (slow.has(running) ? batchSize - 1 : depth));
    const runMs = dispatcher.runMs();
    if (holdings.queued > concurrency && (holdings.queued / concurrency) * runMs > TOO_FAR_AHEAD_MS) {
      holdings.shed(concurrency, { outcome: 'wait' });
    }
  }

  private depth(): number {
    return this.batchSize * Math.min(MAX_HELD, Math.max(1, Math.floor(AHEAD_MS / this.dispatcher.runMs())));
  }

  private starving(): boolean {
    const { dispatcher, holdings } = this;
    return dispatcher.hasFreeSlot && !holdings.peek(false) && (!holdings.peek(true) || dispatcher.lateYields);
  }
}
