import type { Note } from '../history.js';
import type { Report } from './runs.js';

/** What schedules, the recurring event, the outbox and imports have published, each in order. */
export interface ErrandsDone {
  reminders: number[];
  /** By key: the numbers of its lines, which are 1 to 3. */
  imports: Record<string, number[]>;
  /** The occurrences' due times, and the time between two. */
  ticks: { dueAt: number[]; everyMs: number };
  letters: { committed: number[]; published: number[] };
}

/** Follows the schedules through a history, and judges them and the other errands. */
export class Errands {
  private readonly fates = new Map<number, 'scheduled' | 'cancelled' | 'perhaps cancelled'>();

  constructor(private readonly report: Report) {}

  add(note: Note): void {
    if ('reminder' in note) this.fates.set(note.reminder, note.what);
  }

  finish({ reminders, imports, ticks: { dueAt, everyMs }, letters: { committed, published } }: ErrandsDone): void {
    const fired = new Set<number>();
    for (const reminder of reminders) {
      if (fired.has(reminder)) this.report('schedule', `reminder ${reminder} fired twice`);
      fired.add(reminder);
    }
    for (const [reminder, fate] of this.fates) {
      if (fate === 'scheduled' && !fired.has(reminder)) this.report('schedule', `reminder ${reminder} never fired`);
      if (fate === 'cancelled' && fired.has(reminder))
        this.report('schedule', `reminder ${reminder} fired though it was cancelled`);
    }
    const tick = dueAt.findIndex((at, place) => at !== dueAt[0]! + place * everyMs);
    if (tick >= 0) this.report('schedule', `the tick of ${dueAt[tick]} follows that of ${dueAt[tick - 1]}`);
    for (const [key, lines] of Object.entries(imports))
      if (lines.join() !== '1,2,3') this.report('import', `${key} has the lines ${lines.join()}`);
    const longer = committed.length > published.length ? committed : published;
    const at = longer.findIndex((_, place) => committed[place] !== published[place]);
    if (at >= 0) this.report('outbox', `letter ${published[at]} was published in the place of ${committed[at]}`);
  }
}
