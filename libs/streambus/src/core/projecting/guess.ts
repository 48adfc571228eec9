import type { DecodedEvent } from '../events/decode.js';

/** How deep into a payload a document's name is looked for. */
const DEPTH = 3;

type Path = readonly string[];

/**
 * Guesses which documents later events will read, from the document that the current event reads. Most IDs contain the
 * event's key or one of its values, so one round trip can prefetch for many events.
 */
export function guessDocuments(id: string, current: DecodedEvent, later: readonly DecodedEvent[]): string[] {
  let best: { path: Path; text: string } | undefined;
  for (const [path, text] of textsOf(sourceOf(current), []))
    if (text.length > (best?.text.length ?? 0) && id.includes(text)) best = { path, text };
  if (!best) return [];
  const { path, text } = best;
  const start = id.lastIndexOf(text);
  return later.flatMap((decoded) => {
    const own = textOf(
      path.reduce((value: unknown, name) => (value as Record<string, unknown> | undefined)?.[name], sourceOf(decoded)),
    );
    return own ? [id.slice(0, start) + own + id.slice(start + text.length)] : [];
  });
}

function sourceOf({ key, event }: DecodedEvent): object {
  return { key, event };
}

function textOf(value: unknown): string | undefined {
  const text = typeof value === 'number' ? String(value) : value;
  return typeof text === 'string' && text.length <= 512 && text.isWellFormed() ? text : undefined;
}

function* textsOf(value: unknown, path: Path): Generator<[Path, string]> {
  const text = textOf(value);
  if (text) yield [path, text];
  if (typeof value !== 'object' || value === null || Array.isArray(value) || path.length === DEPTH) return;
  for (const [name, inner] of Object.entries(value)) yield* textsOf(inner, [...path, name]);
}
