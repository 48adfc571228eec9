import { Deference, DEFERENCE_WINDOW_MS } from '../../core/consuming/deference.js';
import type { Exchanged } from './exchange.js';

/** A consumer with a backlog does not listen to the doorbell, so this is how soon it hears of a pause or a cancel. */
const BUSY_HEARTBEAT_MS = 250;
const EAGER_CONSUMERS = 2;
const FIRST_STEP = 4;

/** What a consumer believes that Redis has for it, and when it should ask again. */
export class FetchSchedule {
  /** What the last exchange said. */
  status: Exchanged | undefined;
  /** A fetch may find something. */
  more = true;
  /** There is news that no exchange composed so far has looked at. */
  rung = false;
  /** How many entries a script may load at once, going by the last that it saw. */
  step = FIRST_STEP;
  /** The last fetch that looked for new entries gave some, and left more unread. */
  newWaits = false;
  /** It was first to the latest entries. */
  private first = true;
  private readonly deference = new Deference();
  private lastFetchGave = 0;
  private heartbeatAt = 0;
  private dueAt = Infinity;

  constructor(private readonly longestQuietMs: number) {}

  /** More of a backlog is about to arrive. */
  get flowing(): boolean {
    return this.more && (this.lastFetchGave > 0 || this.status?.more === undefined);
  }

  /** It leaves the stream to the others, unless entries are stuck, whose types they may not know. */
  get deferring(): boolean {
    return this.deference.standingBack && !this.status?.stuck;
  }

  /** Whether to let others try for a new entry first. The last to get one does not, nor do a few more, by lot. */
  yields(): boolean {
    return !this.first && Math.random() * (this.status?.consumers ?? 1) >= EAGER_CONSUMERS;
  }

  /** When the next exchange is due, for a consumer that may fetch from `fetchAt` on. */
  exchangeAt(fetchAt: number): number {
    return this.rung ? -Infinity : Math.min(this.heartbeatAt, this.more ? fetchAt : Math.max(this.dueAt, fetchAt));
  }

  /** A request is being composed, and will look at all the news so far. */
  asking(): void {
    this.more ||= this.rung;
    this.rung = false;
  }

  failed(): void {
    this.lastFetchGave = 0;
  }

  /** `delivered` is undefined if the request wanted nothing. */
  answered(status: Exchanged, now: number, delivered: number | undefined, takesSuspect: boolean): void {
    const before = this.status;
    const unchanged = !this.more && !before?.paused && !status.heldMs && status.wakeId === before?.wakeId;
    // A consumer that did not know its group to be in the archive, or where, has offered nothing of use.
    const movedInArchive = status.archivedThrough !== undefined && status.cursor !== before?.cursor;
    const newlyWaiting = movedInArchive || (status.stuck && !before?.stuck) || (status.suspects && takesSuspect);
    this.more = !status.paused && ((status.more ?? !unchanged) || newlyWaiting === true);
    if (delivered || status.cursor !== before?.cursor) this.first = Boolean(delivered);
    this.newWaits = !status.paused && (status.newWaits ?? this.newWaits);
    this.step = status.step ?? this.step;
    this.status = status;
    this.lastFetchGave = delivered ?? this.lastFetchGave;
    this.dueAt = now + (status.dueInMs ?? Infinity);
    this.deference.observe(now, {
      succeeded: status.succeeded,
      delivered: delivered ?? 0,
      contended: status.contended ?? 0,
    });
    this.heartbeatAt = now + Math.min(this.longestQuietMs, this.quietMs(status));
  }

  private quietMs({ suspects, stuckAt, archivedThrough }: Exchanged): number {
    if (this.deference.standingBack) return DEFERENCE_WINDOW_MS;
    return this.more || suspects || stuckAt || archivedThrough ? BUSY_HEARTBEAT_MS : Infinity;
  }
}
