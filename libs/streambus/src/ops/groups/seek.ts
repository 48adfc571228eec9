import { configError, StreamBusError } from '../../core/errors.js';
import { HistoryTrimmed } from '../../core/log/extent.js';
import { earlier } from '../../core/log/intervals.js';
import type { StreamRef } from '../../core/log/log.js';
import { type Bound, isNamed, parseRange } from '../../core/log/range.js';
import { compareIds, previousId, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { placeAfter } from '../../redis/consuming/place.js';
import type { RecordedGroup } from './recorded-group.js';

/** A group's position after a seek. */
export interface SeekResult {
  /** The streams that were moved. In each, the group continues after `position`. */
  streams: { stream: string; position: string }[];
}

/** Moves a paused group: what lies before the bound counts as finished, and all from there on as unread. */
export async function seek(env: BusEnv, group: RecordedGroup, to: Bound): Promise<SeekResult> {
  const { from, stream: only } = parseRange(to);
  const targets = group.targets.filter(({ stream }) => isNamed(stream, only));
  if (targets.length === 0) throw new StreamBusError('NOT_FOUND', `Group "${group.name}" does not read "${only}".`);
  const moves = await Promise.all(
    targets.map(async (target) => ({ target, ...(await placeBefore(env, target.stream, from)) })),
  );
  // All are tried first, so that a refusal changes nothing.
  for (const dryRun of [true, false]) {
    for (const { target, cursor, passed } of moves) {
      const outcome = await target.seek({ cursor, passed, dryRun });
      if (outcome === 'set') continue;
      const remedy =
        outcome === 'running'
          ? 'still has handlers running. Let them finish'
          : `is not paused. Run "streambus pause ${group.name}" first`;
      throw configError('in-use', `Group "${group.name}" ${remedy}.`);
    }
  }
  return { streams: moves.map(({ target, cursor }) => ({ stream: target.stream.name, position: cursor })) };
}

async function placeBefore(env: BusEnv, stream: StreamRef, id: string): Promise<{ cursor: string; passed?: number }> {
  const extent = await env.log.extent(stream);
  const cursor = earlier(previousId(id), extent.last);
  if (id !== ZERO_ID && compareIds(cursor, extent.trimmedThrough) < 0)
    throw new HistoryTrimmed(stream.name, cursor, extent);
  return placeAfter(env, stream, cursor, extent.trimmed);
}
