import type { DeadLetter } from '../../core/consuming/dead-letter.js';
import { fieldsToRecord } from '../../core/events/entry.js';
import type { StreamRef } from '../../core/log/log.js';

export interface DeadRow {
  id: string;
  /** Events that wait behind it; negative if it holds no key. */
  behind: number;
  letter: { type?: string; key?: string; field?: string; attempts: number; error: string; stack?: string; at: number };
}

/** Joins a stored dead letter with its stack frames, which are stored once for all letters that share them. */
export function deadRow(id: string, json: string, frames: string | null, behind: number): DeadRow {
  const letter = JSON.parse(json) as DeadRow['letter'];
  return { id, behind, letter: frames ? { ...letter, stack: (letter.stack ?? '') + frames } : letter };
}

export function deadLetterOf(
  { name, topic, partition }: StreamRef,
  { id, letter, behind }: DeadRow,
  entry: { type?: string; key?: string; businessId: string | null; fields: readonly string[] } | undefined,
): DeadLetter {
  return {
    id,
    topic: topic.name,
    partition,
    ref: `${name}/${id}`,
    type: letter.type ?? entry?.type ?? null,
    key: letter.key ?? entry?.key ?? null,
    businessId: entry?.businessId ?? null,
    attempts: letter.attempts,
    error: letter.error,
    stack: letter.stack ?? null,
    at: new Date(letter.at).toISOString(),
    holdsKey: behind >= 0,
    waiting: Math.max(behind, 0),
    fields: fieldsToRecord(entry?.fields ?? []),
  };
}
