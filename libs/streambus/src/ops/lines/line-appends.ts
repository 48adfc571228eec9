import type { StreamBusError } from '../../core/errors.js';
import { isPayload, type Payload } from '../../core/events/shape.js';
import { MAX_CALL_BYTES } from '../../core/limits.js';
import { nextId, parseId } from '../../core/log/stream-id.js';
import { badLine, type Line, type LineFormat, parseLineText, toLine, wholeFileFault } from './line.js';

export type Lines = Iterable<string> | AsyncIterable<string>;

/** One line, or all the lines of one append. With an `error`, none of them may be stored. */
export interface LineAppend {
  /** From 1, blank lines included. */
  numbers: number[];
  lines: Line[];
  /** In characters. */
  length: number;
  error?: unknown;
  /** The parsed object of a bad line, if it is a JSON object. */
  given?: Payload | undefined;
}

/** Parses lines, and keeps those of one append together. */
export async function* lineAppends(texts: Lines, format: LineFormat): AsyncGenerator<LineAppend> {
  let open: LineAppend | undefined;
  let [number, begun] = [0, false];
  for await (const text of texts) {
    number++;
    if (text.trim() === '') continue;
    const fault = begun ? undefined : wholeFileFault(text);
    if (fault) return yield { numbers: [number], lines: [], length: 0, error: fault };
    begun = true;
    const { line, error, given } = tryToParse(text, format);
    if (open && !(line && follows(line, open) && open.length <= MAX_CALL_BYTES)) {
      yield { ...open, error: incomplete() };
      open = undefined;
    }
    const { place, size } = line?.append ?? { place: 1, size: 1 };
    if (!line || (!open && place > 1)) {
      yield { numbers: [number], lines: [], length: 0, error: error ?? incomplete(), given };
      continue;
    }
    open ??= { numbers: [], lines: [], length: 0 };
    open.numbers.push(number);
    open.lines.push(line);
    open.length += text.length;
    if (place < size) continue;
    yield open;
    open = undefined;
  }
  if (open) yield { ...open, error: incomplete() };
}

function tryToParse(text: string, format: LineFormat): { line?: Line; error?: unknown; given?: Payload | undefined } {
  let given: Payload | undefined;
  try {
    const parsed = parseLineText(text);
    given = isPayload(parsed) ? parsed : undefined;
    given &&= format.convert?.(given) ?? given;
    return { line: toLine(given ?? parsed, text, format), given };
  } catch (error) {
    return { error, given };
  }
}

/** Whether a line continues an append. IDs are compared too, so that halves of two appends do not pass for one. */
function follows({ append, id, topic }: Line, { lines }: LineAppend): boolean {
  const last = lines.at(-1)!;
  const isNextId = typeof last.id !== 'string' || parseId(last.id) !== last.id || id === nextId(last.id);
  return append?.place === lines.length + 1 && append.size === last.append!.size && topic === last.topic && isNextId;
}

function incomplete(): StreamBusError {
  return badLine(
    'It is part of an append, which is stored whole or not at all, and another part is missing or bad. Put all its lines together and in order, or remove their "append".',
  );
}
