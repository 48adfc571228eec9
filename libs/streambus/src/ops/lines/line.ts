import { z } from 'zod';
import { quote, StreamBusError } from '../../core/errors.js';
import { isAppendMark, MAX_APPEND_EVENTS } from '../../core/events/append-mark.js';
import { TYPE_PATTERN } from '../../core/events/event-type.js';
import { toJson, tooLarge } from '../../core/events/json-safety.js';
import { losesDecimals, roundedPath } from '../../core/events/rounding.js';
import { isPayload, type Payload } from '../../core/events/shape.js';
import { time } from '../../core/events/time.js';
import { MAX_EVENT_BYTES } from '../../core/limits.js';

/** Room for an event of the greatest size in which every character is written as an escape. */
export const MAX_LINE_LENGTH = 8 * MAX_EVENT_BYTES;

const identifier = z.union([z.string(), z.number()], { error: 'must be text or a number' }).nullish();
const object = z.custom<Payload>(isPayload, { error: 'must be a JSON object' });
const typeFault = { error: 'must be an event type, such as "order.placed"' };
const lineSchema = z.looseObject(
  {
    type: z.string(typeFault).regex(TYPE_PATTERN, typeFault),
    data: object,
    topic: z.string({ error: 'must be the name of a topic' }).nullish(),
    key: identifier,
    businessId: identifier,
    meta: object.nullish(),
    append: z
      .custom<{ place: number; size: number }>((value) => isPayload(value) && isAppendMark([value.place, value.size]), {
        error: `must be {"place": ..., "size": ...}, both from 1 to ${MAX_APPEND_EVENTS}`,
      })
      .nullish(),
    occurredAt: z
      .unknown()
      .refine((value) => value == null || time.safeParse(value).success, {
        error: 'must be an ISO time with its zone, or epoch milliseconds (not seconds)',
      })
      .optional(),
  },
  { error: 'must be one object of the form {"type": ..., "data": {...}}' },
);

export type Line = z.output<typeof lineSchema>;

/** How a command's lines differ from those of a publish. */
export interface LineFormat {
  /** Extra fields that the lines may have. */
  fields: readonly string[];
  /** Gives another program's object the shape of a line. */
  convert?: (given: Payload) => Payload;
}

/** Fails with `INVALID_EVENT` or `EVENT_TOO_LARGE`, without quoting the line. */
export function parseLineText(text: string): unknown {
  if (text.length > MAX_LINE_LENGTH) throw tooLarge('It');
  if (text.includes('\0') || text.includes('\uFFFD')) {
    throw badLine('It is not UTF-8 text. Save the file as UTF-8, and write a real U+FFFD as \\ufffd.');
  }
  if (text.trimStart().startsWith('[')) {
    throw badLine("It begins a JSON array. Write one event on each line, as jq -c '.[]' does.");
  }
  return parseJson(text.trim());
}

/** Checks what `parseLineText` has made of the text, and fails likewise. */
export function toLine(parsed: unknown, text: string, { fields }: LineFormat): Line {
  const known = [...Object.keys(lineSchema.shape), ...fields];
  const unknown = isPayload(parsed) ? Object.keys(parsed).filter((field) => !known.includes(field)) : [];
  if (unknown.includes('fields'))
    throw badLine('It has the "fields" of an entry that is no event, and no "data". Remove it.');
  if (unknown.length > 0) {
    const hint = unknown.some((field) => ['id', 'version', 'specversion'].includes(field)) && fields.length === 0;
    throw badLine(
      `It has ${unknown.slice(0, 5).map(quote).join(', ')}, which would be lost. A line may have ${known.join(', ')}. Rename such a field, move it into "meta", or remove it${hint ? '; for history, use "import"' : ''}.`,
    );
  }
  const result = lineSchema.safeParse(withIsoTimes(parsed));
  if (!result.success) {
    const { path, message } = result.error.issues[0]!;
    throw badLine(`${path.length > 0 ? `Its "${String(path[0])}"` : 'It'} ${message}.`);
  }
  const line = result.data;
  toJson(line.data, undefined, `Invalid ${line.type} event`);
  assertUnrounded(text);
  return line;
}

export function assertUnrounded(json: string): void {
  if (roundedPath(json.trim()) !== undefined)
    throw badLine('It holds an integer beyond 2^53, which would be rounded. Put that number in quotes.');
  if (losesDecimals(json))
    throw badLine('It holds a decimal with more digits than a number keeps. Put that in quotes, or round it.');
}

/** An error if this first line shows that the file is one JSON document instead of JSON Lines. */
export function wholeFileFault(first: string): StreamBusError | undefined {
  const text = first.trim();
  if (text.startsWith('[') && !text.endsWith(']'))
    return badLine("The file is one JSON array, not JSON Lines. Turn it into lines with: jq -c '.[]' FILE");
  return text === '{'
    ? badLine('The file is indented JSON, not JSON Lines. Put each event on one line with: jq -c . FILE')
    : undefined;
}

export function badLine(message: string): StreamBusError {
  return new StreamBusError('INVALID_EVENT', message);
}

/** Databases write a time as `2026-01-31 09:00:00+00`. */
function withIsoTimes(line: unknown): unknown {
  if (!isPayload(line)) return line;
  for (const field of ['occurredAt', 'recordedAt']) {
    const parts =
      typeof line[field] === 'string' && /^([\d-]{10})[ T]([\d:.]+)(?:Z|([+-]\d\d):?(\d\d)?)$/.exec(line[field]);
    if (parts) line[field] = `${parts[1]}T${parts[2]}${parts[3] ?? '+00'}:${parts[4] ?? '00'}`;
  }
  return line;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the payload.
    const position = /at position (\d+)/.exec((error as Error).message)?.[1];
    const where = position === undefined ? '' : ` at character ${Number(position) + 1}`;
    throw badLine(`It is not valid JSON${where}. Write one whole {"type": ..., "data": {...}} on each line.`);
  }
}
