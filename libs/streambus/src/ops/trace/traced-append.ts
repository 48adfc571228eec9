import { type Envelope, readEnvelope } from '../../core/events/envelope.js';
import type { Log, StreamRef } from '../../core/log/log.js';
import { previousId, shiftedId } from '../../core/log/stream-id.js';

const LISTED = { count: 20, bytes: 256 * 1024 };

/**
 * Events that were stored together atomically, possibly under several keys.
 *
 * @inline
 */
export interface TracedAppend {
  /** Null if the call named no command. */
  commandId: string | null;
  /** How many events were stored together. */
  size: number;
  /** The first 20, or fewer if they are large. */
  events: { id: string; type: string | null; key: string | null; version: number | null }[];
}

/** By entry ID: the append of each entry that was stored together with others, or by a command. */
export async function tracedAppends(
  log: Log,
  stream: StreamRef,
  entries: ReadonlyMap<string, Envelope | undefined>,
): Promise<Map<string, TracedAppend>> {
  const [byFirst, byId] = [new Map<string, TracedAppend>(), new Map<string, TracedAppend>()];
  for (const [id, entry] of entries) {
    if (!entry?.append) continue;
    const [place, size] = entry.append;
    const first = shiftedId(id, 1 - place);
    if (!byFirst.has(first)) byFirst.set(first, await readAppend(log, stream, first, size));
    byId.set(id, byFirst.get(first)!);
  }
  return byId;
}

async function readAppend(log: Log, stream: StreamRef, first: string, size: number): Promise<TracedAppend> {
  const { entries } = await log.page(stream, { after: previousId(first), to: shiftedId(first, size - 1), ...LISTED });
  const envelopes = entries.map(({ fields }) => readEnvelope(fields, stream.topic));
  return {
    commandId: envelopes[0]?.append?.[2] ?? null,
    size,
    events: envelopes.map(({ type = null, key = null, version = null }, place) => ({
      id: entries[place]!.id,
      type,
      key,
      version,
    })),
  };
}
