import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../time/clock.js';
import { hasCode } from '../errors.js';
import { metaJson } from '../events/encode.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import { OCCURRED_AT } from '../events/time.js';
import type { EventSink } from '../publishing/ports.js';
import { lastBefore, nextAfter, type Recurrence } from './recurrence.js';

/** A recurring event, as it is stored. */
export interface Series {
  event: EncodedEvent;
  recurrence: Recurrence;
  missed: 'latest' | 'all' | 'none';
  /** The first occurrence that has not been dealt with. */
  nextMs: number;
}

/** The recurring events of a namespace, as JSON by name. */
export interface SeriesStore {
  now(): Promise<number>;
  get(name: string): Promise<string | undefined>;
  /** Stores a series, or removes it, unless another process has changed it since it was `expected`. */
  swap(name: string, expected: string | undefined, next: Series | undefined): Promise<boolean>;
  /** Those that come next, earliest first. */
  upcoming(): Promise<{ name: string; nextMs: number }[]>;
}

export type Repeats = Pick<Repeater, 'define' | 'remove'>;

/** An occurrence that is this late was missed, even if this process has been running. */
const MISSED_AFTER_MS = 60_000;
/** For another process, which may be about to publish what came due just before this one started. */
const GRACE_MS = 250;
const MAX_AT_ONCE = 100;
/** It covers a crash before the series has moved on, on a topic whose `dedup` is shorter. */
const TOKEN_MS = 3_600_000;

/** Publishes the occurrences of recurring events. Any number of processes may do so at once, as each has its business ID. */
export class Repeater {
  private readonly startedAt: number;

  constructor(private readonly parts: { store: SeriesStore; sink: EventSink; clock: Clock }) {
    this.startedAt = parts.clock.now();
  }

  /** A series whose recurrence stays keeps its next occurrence. */
  async define(name: string, given: Omit<Series, 'nextMs'>): Promise<void> {
    const { store } = this.parts;
    for (;;) {
      const [stored, now] = await Promise.all([store.get(name), store.now()]);
      const current = stored === undefined ? undefined : (JSON.parse(stored) as Series);
      const stays = current && isDeepStrictEqual(current.recurrence, given.recurrence);
      // What came due under the former recurrence is still owed.
      if (current && !stays && current.nextMs <= now) await this.advance(name, now);
      else if (
        await store.swap(name, stored, { ...given, nextMs: stays ? current.nextMs : nextAfter(given.recurrence, now) })
      )
        return;
    }
  }

  remove(name: string): Promise<boolean> {
    return removeSeries(this.parts.store, name);
  }

  /** Publishes what is due, and gives the milliseconds until more is. One series that fails holds up no other. */
  async runOnce(): Promise<number> {
    const upcoming = await this.parts.store.upcoming();
    if (upcoming.length === 0) return Infinity;
    const now = await this.parts.store.now();
    const due = upcoming.filter(({ nextMs }) => nextMs <= now);
    for (const outcome of await Promise.allSettled(due.map(({ name }) => this.advance(name, now))))
      if (outcome.status === 'rejected') throw outcome.reason;
    return Math.max(0, upcoming[0]!.nextMs - now);
  }

  private async advance(name: string, now: number): Promise<void> {
    const { store, sink } = this.parts;
    const stored = await store.get(name);
    if (stored === undefined) return;
    const series = JSON.parse(stored) as Series;
    let nextMs = this.firstOwed(series, now);
    for (let count = 0; nextMs <= now && count < MAX_AT_ONCE; count++) {
      await sink.append([occurrenceOf(name, series.event, nextMs)]).catch((error: unknown) => {
        // It is stored already, under the key that its event had before it was replaced.
        if (!hasCode(error, 'DUPLICATE_CONFLICT')) throw error;
      });
      nextMs = nextAfter(series.recurrence, nextMs);
    }
    await store.swap(name, stored, nextMs === Infinity ? undefined : { ...series, nextMs });
  }

  private firstOwed({ recurrence, missed, nextMs }: Series, now: number): number {
    const runningMs = Math.min(MISSED_AFTER_MS, this.parts.clock.now() - this.startedAt);
    const missedBefore = Math.floor(now - runningMs - (missed === 'none' ? GRACE_MS : 0));
    if (missed === 'all' || nextMs >= missedBefore) return nextMs;
    const latest = lastBefore(recurrence, nextMs, missedBefore);
    return missed === 'latest' ? latest : nextAfter(recurrence, latest);
  }
}

/** Says whether there was such a series. */
export async function removeSeries(store: SeriesStore, name: string): Promise<boolean> {
  for (;;) {
    const stored = await store.get(name);
    if (stored === undefined || (await store.swap(name, stored, undefined))) return stored !== undefined;
  }
}

function occurrenceOf(name: string, event: EncodedEvent, dueMs: number): EncodedEvent {
  const dueAt = new Date(dueMs).toISOString();
  const businessId = `${name}@${dueAt}`;
  const { businessId: _own, ...meta } = JSON.parse(event.meta || '{}') as EventMeta;
  return {
    ...event,
    businessId,
    meta: metaJson(businessId, { ...meta, [OCCURRED_AT]: dueAt }),
    ignoreChanges: true,
    once: { token: `occurrence ${businessId}`, forMs: TOKEN_MS },
  };
}
