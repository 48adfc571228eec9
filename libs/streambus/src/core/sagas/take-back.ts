import { hasCode, PermanentError } from '../errors.js';
import type { EncodedEvent } from '../events/entry.js';
import type { PartlyRefused } from '../publishing/refusal.js';
import { type HistoryEntry, nextSetAt, STEP, type Step } from './history.js';
import { type Instance, type StoredStep, unchanged } from './instance.js';

const nameOf = ({ topic, type }: EncodedEvent) => `${topic} ${type}`;

/** The events that a step has yet to publish, of which the `stored` ones were when it was tried before. */
export function unpublished(events: readonly EncodedEvent[], stored: readonly string[] = []): EncodedEvent[] {
  const left = [...stored];
  return events.filter((event) => !left.includes(nameOf(event)) || !left.splice(left.indexOf(nameOf(event)), 1));
}

/**
 * Puts an instance back as it was before a step whose events a stream has refused, and records which were stored. Gives the
 * error that makes the step's entry a dead letter.
 */
export async function takeBack(instance: Instance, refused: StoredStep, error: PartlyRefused): Promise<PermanentError> {
  const { cause, published, on, startedMs } = refused.payload;
  for (;;) {
    const { last, version } = await instance.read();
    // What an operator has done since then stands.
    const before = last?.payload.methods.length === 0 ? last : await stepBefore(instance, refused.version);
    const step = unchanged(before?.payload, cause, startedMs);
    const fired = step.deadlines.find(({ name }) => on === `deadline ${name}`);
    const earlier = fired ? fired.stored : before?.payload.cause === cause ? step.refusal?.stored : undefined;
    const stored = [...(earlier ?? []), ...published.filter((_, place) => error.stored.has(place)).map(nameOf)];
    const refusal = {
      error: error.message,
      stored,
      refused: published.filter((_, place) => !error.stored.has(place)).map(nameOf),
    };
    const setAt = nextSetAt(last?.payload, cause);
    const deadlines = step.deadlines.map((deadline) =>
      // The schedule of the one that has fired is the dead letter, or is cancelled. The others are set again.
      deadline === fired ? { ...deadline, stored } : { ...deadline, setAt },
    );
    const cancelled = refused.payload.deadlines;
    try {
      await instance.schedule(
        await instance.amend(
          { ...step, partial: true, setAt, deadlines, cancelled, refusal },
          before?.meta ?? {},
          version,
        ),
      );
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

async function stepBefore(instance: Instance, version: number): Promise<HistoryEntry<Step> | undefined> {
  for await (const entry of instance.history({ from: version - 1 }))
    if (entry.type === STEP) return entry as HistoryEntry<Step>;
  return undefined;
}
