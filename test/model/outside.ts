import { isFlaky, isPoison, type Move } from './facts.js';

/** The world that the handlers act on. It outlives every pod, and notes what no handler should ever see. */
export class Outside {
  /** What the group has done, each at its first success. */
  readonly billed: Move[] = [];
  readonly violations: string[] = [];
  /** By `ref`: poison that has been mended, events at which the view throws, and those whose memo is erased. */
  readonly mended = new Set<string>();
  readonly stalls = new Set<string>();
  readonly erased = new Set<string>();
  /** While the group is paused: the events that were published before. */
  beforePause: Set<string> | undefined;
  /** From the first fault on, a handler may run again. */
  mayRepeat = false;
  private readonly idempotencyKeys = new Map<string, string>();
  private readonly failedOnce = new Set<string>();

  /** How a run of these events ends. A batch is all or nothing. */
  bill(runs: { move: Move; idempotencyKey: string }[]): 'done' | 'failed' | 'poison' {
    for (const { move, idempotencyKey } of runs) {
      const { ref, memo } = move;
      if (this.beforePause && !this.beforePause.has(ref)) this.violations.push(`${ref} ran in a paused group`);
      if (memo && this.erased.has(ref)) this.violations.push(`${ref} came with its erased memo`);
      if ((this.idempotencyKeys.get(ref) ?? idempotencyKey) !== idempotencyKey)
        this.violations.push(`${ref} came with another idempotency key`);
      this.idempotencyKeys.set(ref, idempotencyKey);
    }
    const refs = runs.map(({ move }) => move.ref);
    if (refs.some((ref) => isPoison(ref) && !this.mended.has(ref))) return 'poison';
    const flaky = refs.find((ref) => isFlaky(ref) && !this.failedOnce.has(ref));
    if (flaky) this.failedOnce.add(flaky);
    return flaky ? 'failed' : 'done';
  }

  succeeded(move: Move): void {
    if (!this.billed.some(({ ref }) => ref === move.ref)) this.billed.push(move);
    else if (!this.mayRepeat) this.violations.push(`${move.ref} ran twice, and nothing had failed`);
  }
}
