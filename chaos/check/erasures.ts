import type { Note } from '../history.js';
import type { Report } from './runs.js';

/** Follows the erasures through a history, and judges what the pods have read around them. */
export class Erasures {
  /** By customer: when its erasure returned, or Infinity while that is under way. */
  private readonly erasedAt = new Map<string, number>();
  private readonly hidden = new Set<string>();

  constructor(private readonly report: Report) {}

  /** How many a pod has seen take effect. */
  get seen(): number {
    return this.hidden.size;
  }

  add(note: Note): void {
    if (note.what === 'erasing') this.erasedAt.set(note.customer, Infinity);
    if (note.what === 'erased') this.erasedAt.set(note.customer, note.at);
    if (note.what !== 'read') return;
    const erasedAt = this.erasedAt.get(note.customer);
    if (note.hidden) this.hidden.add(note.customer);
    if (note.hidden && erasedAt === undefined) this.report('erasure', `${note.customer} was hidden before its erasure`);
    if (!note.hidden && note.since > (erasedAt ?? Infinity))
      this.report('erasure', `${note.customer} was revealed ${note.since - erasedAt!} ms after its erasure`);
  }
}
