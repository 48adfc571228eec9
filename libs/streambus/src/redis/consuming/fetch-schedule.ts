import { Deference, DEFERENCE_WINDOW_MS } from '../../core/consuming/deference.js';
import type { Exchanged } from './exchange.js';

/** A consumer with a backlog does not listen to the doorbell, so this is how soon it hears of a pause or a cancel. */
const BUSY_HEARTBEAT_MS = 250;
const EAGER_CONSUMERS = 2;

/** What an exchange gave. */
export interface Fetched {
  count: number;
  /** New entries may be left. */
  unread: boolean;
  /** It gave new entries, and more are left. Absent if the consumer had no room for any. */
  newWaits: boolean | undefined;
}

/** What a consumer believes that Redis has for it, and when it should ask again. */
export class FetchSchedule {
  /** What the last exchange said. */
  status: Exchanged | undefined;
  /** A fetch may find something. */
  more = true;
  /** The consumer has been woken (rung) since the last exchange was composed. */
  rung = false;
  /** The last fetch that looked for new entries gave some, and left more unread. */
  newWaits = false;
  /** This consumer was the last winner: it got the group's most recent entries. */
  private first = true;
  private readonly deference = new Deference();
  private lastFetchGave = 0;
  private hasFetched = false;
  private heartbeatAt = 0;
  private dueAt = Infinity;

  constructor(private readonly longestQuietMs: number) {}

  /** More of a backlog is about to arrive. */
  get flowing(): boolean {
    return this.more && (this.lastFetchGave > 0 || !this.hasFetched);
  }

  /** Whether to leave the stream to other consumers. Never while entries are stuck: only this one may know the type. */
  get deferring(): boolean {
    return this.deference.standingBack && !this.status?.stuck;
  }

  /** Whether to wait 20 ms before fetching a new entry. The last winner and about two random consumers do not wait. */
  yields(): boolean {
    return !this.first && Math.random() * (this.status?.consumers ?? 1) >= EAGER_CONSUMERS;
  }

  /** Whether waiting entries are known to be due. */
  isDue(now: number): boolean {
    return this.dueAt <= now;
  }

  /**
   * When the next exchange is due. `fetchAt` is the earliest time for a fetch, and `lookAt` is when to check on another
   * consumer's unadmitted entries.
   */
  exchangeAt(fetchAt: number, lookAt: number): number {
    return this.rung
      ? -Infinity
      : Math.min(this.heartbeatAt, this.more ? fetchAt : Math.max(Math.min(this.dueAt, lookAt), fetchAt));
  }

  /** Called as a request is composed. That request covers every ring so far. */
  asking(): void {
    this.more ||= this.rung;
    this.rung = false;
  }

  failed(): void {
    this.lastFetchGave = 0;
  }

  /** `fetched` is undefined if the request wanted nothing. */
  answered(status: Exchanged, now: number, fetched: Fetched | undefined, takesSuspect: boolean): void {
    const delivered = fetched?.count;
    const before = this.status;
    const unchanged = !this.more && !before?.paused && !status.heldMs && status.wakeId === before?.wakeId;
    // The cursor has moved within the archive, so this consumer's offer was missing or stale: fetch again.
    const movedInArchive = status.archivedThrough !== undefined && status.cursor !== before?.cursor;
    const newlyWaiting = movedInArchive || (status.stuck && !before?.stuck) || (status.suspects && takesSuspect);
    this.hasFetched = fetched !== undefined && !status.paused && !status.heldMs;
    const more = this.hasFetched ? (status.more ?? (fetched!.unread && !status.stuckAt)) : !unchanged;
    this.more = !status.paused && (more || newlyWaiting === true);
    if (delivered || status.cursor !== before?.cursor) this.first = Boolean(delivered);
    this.newWaits = !status.paused && (fetched?.newWaits ?? this.newWaits);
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
