import { archivedOnlyThrough } from '../../core/log/extent.js';
import type { StreamRef } from '../../core/log/log.js';
import { compareIds, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../bus-env.js';

/** What a script needs to make a group go on after `cursor`. `trimmed` is how many entries the whole log has lost. */
export async function placeAfter(
  { recent, archive }: BusEnv,
  stream: StreamRef,
  cursor: string,
  trimmed: number,
): Promise<{ cursor: string; passed?: number }> {
  if (!archive.given || compareIds(cursor, archivedOnlyThrough(await recent.extent(stream)) ?? ZERO_ID) >= 0)
    return { cursor };
  return { cursor, passed: trimmed + (await archive.ask((store) => store.countThrough(stream, cursor))) };
}
