import { hasCode, PermanentError } from '../errors.js';
import type { EncodedEvent } from '../events/entry.js';
import type { PartlyRefused } from '../publishing/refusal.js';
import { type HistoryEntry, nextSetAt, type Refusal, STEP, type Step, storedBefore } from './history.js';
import { type Instance, type StoredStep, unchanged } from './instance.js';

const nameOf = ({ topic, type }: EncodedEvent) => `${topic} ${type}`;
const decisionOf = ({ id, payload }: StoredStep) => payload.decidedIn ?? id;

/** A step's events without those that an earlier attempt has already `stored`. */
export function unpublished(events: readonly EncodedEvent[], stored: readonly string[]): EncodedEvent[] {
  const left = [...stored];
  return events.filter((event) => {
    const place = left.indexOf(nameOf(event));
    if (place >= 0) left.splice(place, 1);
    return place < 0;
  });
}

/**
 * Rolls an instance back to before a step whose events a stream has refused, and records which events were stored.
 * Returns the error that makes the step's entry a dead letter.
 */
export async function takeBack(instance: Instance, refused: StoredStep, error: PartlyRefused): Promise<Error> {
  for (;;) {
    const { last, version } = await instance.read();
    // This process was frozen, and another has dealt with the entry since.
    if (!last || decisionOf(last) !== decisionOf(refused)) return error;
    const { decided, before } = await stepsUpTo(instance, last);
    // If an operator has ended the instance meanwhile, it stays ended.
    const base = last.payload.ended && last.payload.methods.length === 0 ? last : before;
    const { cause, on, startedMs, published } = decided.payload;
    const step = unchanged(base?.payload, cause, startedMs);
    const fired = before?.payload.deadlines.find(({ name }) => on === `deadline ${name}`);
    const namesOf = (isStored: boolean) =>
      published.filter((_, place) => error.stored.has(place) === isStored).map(nameOf);
    const stored = [...((fired ? fired.stored : storedBefore(before?.payload, cause)) ?? []), ...namesOf(true)];
    const refusal: Refusal = {
      error: error.message,
      stored,
      refused: namesOf(false),
      ...(fired && { ofDeadline: true }),
    };
    const setAt = nextSetAt(last.payload, cause);
    // Keep the fired deadline for a redrive. Schedule the others again, since the step may have cancelled them.
    const deadlines = step.deadlines.map((deadline) =>
      deadline === fired ? { ...deadline, stored } : { ...deadline, setAt },
    );
    const back: Step = { ...step, partial: true, setAt, deadlines, cancelled: last.payload.deadlines, refusal };
    try {
      await instance.schedule(await instance.amend(back, base?.meta ?? {}, version));
    } catch (thrown) {
      if (hasCode(thrown, 'VERSION_CONFLICT')) continue;
      throw thrown;
    }
    return new PermanentError(
      `${error.message} The step is not done. Stored: ${stored.join(', ') || 'nothing'}. Not stored: ${refusal.refused.join(', ')}. A redrive decides again, and publishes only the rest.`,
      { cause: error },
    );
  }
}

/** The step that decided on `last`'s events (operators' steps may have followed it), and the step before it. */
async function stepsUpTo(instance: Instance, last: HistoryEntry<Step>) {
  let decided = last;
  for await (const entry of instance.history({ from: last.version - 1 })) {
    if (entry.type !== STEP) continue;
    const step = entry as HistoryEntry<Step>;
    if (decisionOf(step) !== decisionOf(last)) return { decided, before: step };
    decided = step;
  }
  return { decided, before: undefined };
}
