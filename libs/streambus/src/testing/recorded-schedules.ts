import type { SeriesClaim, SeriesStore, Uptime } from '../core/scheduling/repeater.js';
import type { Present } from '../core/scheduling/series.js';
import {
  type DueEvent,
  parseScheduleId,
  scheduleIdOf,
  type ScheduleReceipt,
  type Schedules,
} from '../core/scheduling/schedule.js';
import { uniqueNameOf } from './recording.js';
import { Remembered, type TestClock } from './test-clock.js';

interface RecordedSchedule {
  scheduleId: string;
  encoded: DueEvent;
  dueMs: number;
}

/** Schedules that come due only when a test says so. */
export class RecordedSchedules implements Schedules {
  private readonly waiting = new Map<string, RecordedSchedule>();
  private readonly uniques: Remembered<string>;
  private readonly names = new Map<string | undefined, string>();
  private count = 0;

  constructor(private readonly clock: TestClock) {
    this.uniques = new Remembered(clock);
  }

  async add(encoded: DueEvent): Promise<ScheduleReceipt> {
    const { due, name, once, topic } = encoded;
    const first = this.uniques.get(uniqueNameOf(encoded));
    if (first) return { scheduleId: first, duplicate: true };
    const scheduleId = scheduleIdOf({ topic, partition: 0, id: `${++this.count}-0` });
    this.take(this.names.get(name) ?? '');
    if (name !== undefined) this.names.set(name, scheduleId);
    if (due)
      this.waiting.set(scheduleId, {
        scheduleId,
        encoded,
        dueMs: 'atMs' in due ? due.atMs : this.clock.now() + due.delayMs,
      });
    this.uniques.set(uniqueNameOf(encoded), scheduleId, once?.forMs ?? 0);
    return { scheduleId, duplicate: false };
  }

  addWithinStream(events: readonly DueEvent[]): Promise<unknown> {
    return Promise.all(events.map((event) => this.add(event)));
  }

  async idOf(name: string): Promise<string | undefined> {
    return this.names.get(name);
  }

  async cancel(scheduleId: string): Promise<boolean> {
    parseScheduleId(scheduleId);
    const schedule = this.waiting.get(scheduleId);
    if (schedule) this.uniques.delete(uniqueNameOf(schedule.encoded));
    return this.take(scheduleId);
  }

  /** Removes a waiting schedule. False if it was no longer waiting. */
  take(scheduleId: string): boolean {
    return this.waiting.delete(scheduleId);
  }

  /** Earliest first. */
  list(): RecordedSchedule[] {
    return [...this.waiting.values()].toSorted((a, b) => a.dueMs - b.dueMs);
  }
}

/** A test's clock stops at every occurrence, so there are never any downtimes. */
export class RecordedSeries implements SeriesStore, Uptime {
  private readonly series = new Map<string, { json: string; turnMs: number }>();

  constructor(private readonly clock: TestClock) {}

  async attend(): Promise<Present> {
    return { now: this.clock.now(), downtimes: [] };
  }

  async get(name: string): Promise<string | undefined> {
    return this.series.get(name)?.json;
  }

  async swap(...[name, expected, next]: Parameters<SeriesStore['swap']>): Promise<boolean> {
    if (this.series.get(name)?.json !== expected) return false;
    if (next) this.series.set(name, next);
    else this.series.delete(name);
    return true;
  }

  async firstTurnMs(): Promise<number> {
    return [...this.series.values()].reduce((first, { turnMs }) => Math.min(first, turnMs), Infinity);
  }

  async claim({ now, untilMs, limit }: SeriesClaim): Promise<[name: string, json: string][]> {
    const due = [...this.series].filter(([, { turnMs }]) => turnMs <= now);
    const claimed = due.toSorted(([, a], [, b]) => a.turnMs - b.turnMs).slice(0, limit);
    for (const [, series] of claimed) series.turnMs = untilMs;
    return claimed.map(([name, { json }]) => [name, json]);
  }
}
