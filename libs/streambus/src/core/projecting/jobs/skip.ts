import { quote, StreamBusError } from '../../errors.js';
import { HistoryTrimmed, oldestPlace } from '../../log/extent.js';
import { mayBeIn, parseEventRef } from '../../topic.js';
import { cursorOf, passOver, withCursor } from '../checkpoint.js';
import { Feed } from '../feed.js';
import { remainingStretches } from '../generations.js';
import { firstAppend } from '../stream-event.js';
import type { JobRun } from './job-run.js';

/** Moves the active generation past a stream's next append, or past its trimmed entries, leaving a gap. */
export async function skip({ env, follower }: JobRun, event: string): Promise<void> {
  const ref = parseEventRef(event)!;

  const skipped = await follower.withActive(async (opened) => {
    const { checkpoint } = opened;
    const candidates = [];
    for (const stretch of await remainingStretches(env, checkpoint)) {
      const { stream } = stretch;
      const { name } = stream;
      if (!mayBeIn(ref, stream)) continue;
      const cursor = cursorOf(checkpoint, name);
      try {
        const next = firstAppend(await new Feed(env.log, [stretch]).peek());
        if (next.some(({ id }) => id === ref.id)) candidates.push({ name, cursor: next.reduce(passOver, cursor) });
      } catch (error) {
        if (!(error instanceof HistoryTrimmed)) throw error;
        const oldest = oldestPlace(await env.log.extent(stream));

        if (ref.id === error.id) candidates.push({ name, cursor: { ...cursor, ...oldest, floating: true } });
      }
    }
    // Two streams can be at the same ID; the one that is stalled is meant.
    const stalled = follower.stall?.event;
    const chosen =
      candidates.length > 1 ? candidates.find(({ name }) => stalled === `${name}/${ref.id}`) : candidates[0];
    if (!chosen) return undefined;
    await opened.save(withCursor(checkpoint, chosen.name, chosen.cursor));
    follower.resume();
    return chosen.name;
  });
  if (skipped !== undefined) return env.logger.warn({ stream: skipped, id: ref.id }, 'An operator skipped an event');
  const stalledOn = follower.stall?.event;
  throw new StreamBusError(
    'NOT_FOUND',
    `${quote(event)} is not the next event of projection "${env.definition.name}", which ${stalledOn ? `is stalled on ${stalledOn}` : 'is not stalled on any event'}.`,
  );
}
