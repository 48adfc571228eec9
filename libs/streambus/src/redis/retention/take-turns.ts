import type { Clock } from '../../core/time/clock.js';

/** A small piece of work. Resolves to whether there is more of it. */
export type Step = () => Promise<boolean>;

/** After this long the caller looks at the topics' options again. */
const BUDGET_MS = 1_000;
/** How many steps run at once: enough that idle streams barely delay a busy one, too few to hold up other commands. */
const AT_ONCE = 16;

/**
 * Repeats the steps in turn, a few at a time, and says whether work is left. A step that fails drops out, and its error is
 * thrown at the end: one broken stream must not let the others grow.
 */
export async function takeTurns(steps: readonly Step[], clock: Clock, stopping: AbortSignal): Promise<boolean> {
  const deadline = clock.now() + BUDGET_MS;
  const queue = [...steps];
  const errors: unknown[] = [];
  let taken = 0;
  async function work(): Promise<void> {
    // Every step gets one turn, whatever the time.
    while (queue.length > 0 && !stopping.aborted && (taken < steps.length || clock.now() < deadline)) {
      const step = queue.shift()!;
      taken++;
      if (await step().catch((error: unknown) => void errors.push(error))) queue.push(step);
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  if (stopping.aborted) return false;
  if (errors.length > 0) throw errors[0];
  return queue.length > 0;
}
