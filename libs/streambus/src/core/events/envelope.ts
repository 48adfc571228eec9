import { StreamBusError } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import { fits, MAX_IDENTIFIER_BYTES } from '../limits.js';
import type { Topic } from '../topic.js';
import { APPEND, type AppendMark, isAppendMark } from './append-mark.js';
import { type EventMeta, fieldsToRecord } from './entry.js';
import { isPayload, type Shape } from './shape.js';

export type EntryFormat = Pick<Topic, 'keyField' | 'defaultType' | 'decode'>;

/** The parts of an entry that can be read without knowing its event class. */
export interface Envelope {
  /** Undefined only together with a `fault`. */
  type: string | undefined;
  key: string | undefined;
  version: number | undefined;
  meta: EventMeta;
  append: AppendMark | undefined;
  /** The payload as JSON. Without it the payload is `decoded`, or else the entry's other `fields`. */
  data: string | undefined;
  decoded?: { payload: unknown };
  fields: readonly string[];
  fault: string | undefined;
}

const DECIMAL = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
/** Matches the usual meta of an event published outside a handler, which can be read without `JSON.parse`. */
const ONLY_BUSINESS_ID = /^\{"businessId":"[ !#-[\]-~]*"\}$/;
const BOOLEANS = new Map([
  ['true', true],
  ['1', true],
  ['false', false],
  ['0', false],
]);

/** Never throws: what cannot be read becomes the envelope's `fault`. */
export function readEnvelope(fields: readonly string[], format: EntryFormat): Envelope {
  let type, data, key, version, meta, foreignKey;
  for (let i = 0; i < fields.length; i += 2) {
    const field = fields[i];
    const value = fields[i + 1]!;
    if (field === 'type') type = value;
    else if (field === 'data') data = value;
    else if (field === 'key') key = value;
    else if (field === 'version') version = value;
    else if (field === 'meta') meta = value;
    if (field === format.keyField) foreignKey = value;
  }
  // Without `data`, fields named key, version and meta belong to the payload.
  const standard = data !== undefined;
  const envelope: Envelope = {
    type: type || format.defaultType,
    key: (standard && key) || foreignKey || undefined,
    version: standard && key && version && /^\d{1,15}$/.test(version) ? Number(version) : undefined,
    meta: {},
    append: undefined,
    data,
    fields,
    fault: undefined,
  };
  if (standard && meta) readMeta(envelope, meta);
  if (format.decode) applyDecode(envelope, format.decode, type !== undefined && standard);
  if (envelope.type === undefined) envelope.fault ??= 'it has no "type" field, and its topic no "defaultType"';
  if (envelope.key !== undefined && !fits(envelope.key, MAX_IDENTIFIER_BYTES)) {
    envelope.fault = `its key is over the limit of ${MAX_IDENTIFIER_BYTES} bytes`;
    envelope.key = undefined;
  }
  return envelope;
}

/** A fresh copy of the payload. `shape` says which flat fields are numbers and booleans. Fails with `INVALID_EVENT`. */
export function payloadOf({ decoded, data, fields }: Envelope, shape?: Shape): unknown {
  if (decoded) return structuredClone(decoded.payload);
  if (data === undefined) return flatPayload(fields, shape);
  try {
    return JSON.parse(data);
  } catch {
    // The parser's own message quotes the payload.
    throw new StreamBusError(
      'INVALID_EVENT',
      'The entry cannot be read as an event: its "data" field is not valid JSON.',
    );
  }
}

function readMeta(envelope: Envelope, json: string): void {
  let meta: unknown;
  try {
    meta = ONLY_BUSINESS_ID.test(json) ? { businessId: json.slice('{"businessId":"'.length, -2) } : JSON.parse(json);
  } catch {
    meta = undefined;
  }
  if (!isPayload(meta)) envelope.fault = 'its "meta" field is not a JSON object';
  else if (meta.schema !== undefined && !isSchema(meta.schema))
    envelope.fault = 'its schema is not a whole number from 1';
  else {
    const append = meta[APPEND];
    if (append !== undefined) delete meta[APPEND];
    if (isAppendMark(append)) envelope.append = append;
    envelope.meta = meta;
  }
}

function isSchema(value: unknown): boolean {
  return Number.isInteger(value) && (value as number) >= 1 && (value as number) <= 999_999;
}

// `publish` can add entries in the bus's own format to an adopted stream. If `decode` fails on one, read it as usual.
function applyDecode(envelope: Envelope, decode: NonNullable<Topic['decode']>, ownFormat: boolean): void {
  try {
    const { type, data } = decode(fieldsToRecord(envelope.fields));
    if (typeof type !== 'string' || type === '') throw new Error('it returned no type');
    envelope.type = type.toWellFormed();
    envelope.decoded = { payload: data };
  } catch (error) {
    if (ownFormat) return;
    envelope.type = undefined;
    const reason = error instanceof SyntaxError ? 'a field is not valid JSON' : describeFailure(error).message;
    envelope.fault = `its topic's "decode" failed: ${reason}`;
  }
}

function flatPayload(fields: readonly string[], shape: Shape | undefined): unknown {
  const { type: _type, ...rest } = fieldsToRecord(fields);
  const payload: Record<string, unknown> = rest;
  for (const [property, scalar] of shape?.scalars ?? []) {
    const text = payload[property];
    if (typeof text !== 'string') continue;
    // Text that does not convert exactly stays text, and fails validation.
    if (scalar === 'boolean') payload[property] = BOOLEANS.get(text.toLowerCase()) ?? text;
    else if (DECIMAL.test(text) && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER) payload[property] = Number(text);
  }
  return payload;
}
