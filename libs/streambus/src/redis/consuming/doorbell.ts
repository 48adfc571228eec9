import { earlier, later } from '../../core/log/intervals.js';
import type { LogEntry } from '../../core/log/log.js';
import { compareIds, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../bus-env.js';
import type { GroupStream } from './group-stream.js';
import type { Listening } from './shared-read.js';
import type { Exchanged } from './exchange.js';

/** How long a consumer that yields lets the others try first. */
const YIELD_MS = 20;

/** Tells an idle consumer that there is something to fetch. */
export class Doorbell {
  private cursor = ZERO_ID;
  private listenings: (Listening & { streamKey: string })[] = [];
  private cancelLook: (() => void) | undefined;
  private stopped = false;
  private heard: LogEntry[] = [];

  constructor(
    private readonly target: GroupStream,
    private readonly env: BusEnv,
    private readonly ring: () => void,
    /** Whether other consumers are likely to take the next entry. */
    private readonly yields: () => boolean,
  ) {}

  /** Rings once, for the first entry after `cursor` or the first wake-up after `wakeId`. */
  listen(
    { cursor, wakeId, committedThrough }: Pick<Exchanged, 'cursor' | 'wakeId' | 'committedThrough'>,
    what: 'wake-ups' | 'all',
  ): void {
    if (this.stopped) return;
    // Keep the later position, since the group may have been moved past `cursor` from outside. But stay within
    // `committedThrough`: a foreign entry after it may have moved to the inbox, so lower IDs can still arrive.
    this.cursor = later(cursor, earlier(this.cursor, committedThrough ?? this.cursor));
    this.stopListening();
    const streamKey = this.target.stream.key;
    this.listenings = [{ streamKey, key: this.target.keys.wake, after: wakeId, heard: () => this.ringNow() }];
    if (what === 'all')
      this.listenings.push({
        streamKey,
        key: streamKey,
        after: this.cursor,
        heard: (entries) => this.heardOf(entries),
      });
    for (const listening of this.listenings) this.env.doorbells.add(this, listening);
  }

  /** Returns the entries that caused the last ring, and forgets them. */
  takeHeard(): LogEntry[] {
    return this.heard.splice(0);
  }

  /** Forgets the position, since the stream may have been replaced. */
  reset(): void {
    this.cursor = ZERO_ID;
  }

  stop(): Promise<void> {
    this.stopped = true;
    this.cancelLook?.();
    this.stopListening();
    return this.env.doorbells.leave(this);
  }

  private heardOf(entries: LogEntry[]): void {
    this.cursor = later(entries[0]!.id, this.cursor);
    if (this.cancelLook || !this.yields()) {
      this.heard = entries;
      this.ringNow();
    } else this.cancelLook = this.env.clock.after(YIELD_MS, () => void this.look());
  }

  /** Rings unless another consumer has taken the entry. This HGET costs Redis far less than an empty exchange. */
  private async look(): Promise<void> {
    const cursor = await this.env.redis.call<string | null>('HGET', this.target.keys.state, 'cursor').catch(() => null);
    this.cancelLook = undefined;
    if (!cursor || compareIds(cursor, this.cursor) < 0) this.ringNow();
    else if (this.listenings.length > 1) this.listen({ cursor, wakeId: this.listenings[0]!.after }, 'all');
  }

  private ringNow(): void {
    this.stopListening();
    if (!this.stopped) this.ring();
  }

  private stopListening(): void {
    for (const listening of this.listenings.splice(0)) this.env.doorbells.delete(listening);
  }
}
