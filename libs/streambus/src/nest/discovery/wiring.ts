import { broadcastMark } from '../../core/broadcasting/on-broadcast.js';
import { groupMark, handleMark } from '../../core/consuming/decorators.js';
import { configError } from '../../core/errors.js';
import { aggregateMark, loadedAggregates } from '../../core/event-store/aggregate.js';
import { applyMark } from '../../core/events/apply.js';
import { checkLoadedEvents, refuseUnreadSubclasses } from '../../core/events/loaded-check.js';
import type { Class } from '../../core/marks.js';
import { projectionMark } from '../../core/projecting/projection.js';
import { stepMark } from '../../core/sagas/decorators.js';

/** Fails with `INVALID_CONFIG` if the application's classes would give wrong results. The test kit has the same rules. */
export function checkWiring(provided: readonly Class[]): void {
  // All classes of one group count as one reader.
  const readers = new Map<string, unknown[]>();
  const note = (reader: string, events: unknown[]) => readers.set(reader, [...(readers.get(reader) ?? []), ...events]);
  for (const target of provided) {
    note(
      `Group "${String(groupMark.of(target)?.name)}"`,
      handleMark.of(target).map(({ value }) => value.eventClass),
    );
    note(target.name, [
      ...[...applyMark.of(target), ...broadcastMark.of(target)].map(({ value }) => value),
      ...stepMark.of(target).map(({ value }) => 'eventClass' in value && value.eventClass),
    ]);
  }
  checkLoadedEvents(readers);
  for (const { target, events } of loadedAggregates())
    refuseUnreadSubclasses(
      target.name,
      Array.from(events.values(), ({ eventClass }) => eventClass),
    );
  const idle = provided.find(
    (target) => applyMark.of(target).length > 0 && !projectionMark.of(target) && !aggregateMark.of(target),
  );
  if (idle)
    throw configError('bad-wiring', `${idle.name} has @Apply methods that nothing would call. Add @Projection to it.`);
}
