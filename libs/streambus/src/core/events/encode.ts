import { hash } from 'node:crypto';
import { stringify as stableStringify } from 'safe-stable-stringify';
import { quote, StreamBusError } from '../errors.js';
import { fits, MAX_EVENT_BYTES } from '../limits.js';
import { APPEND, type AppendMark } from './append-mark.js';
import { currentCause } from './causation.js';
import type { EncodedEvent, EventMeta } from './entry.js';
import { definitionOfEvent, type EventDefinition } from './event-type.js';
import { deriveIdentifier, toIdentifier } from './identifier.js';
import { assertImpersonal } from './impersonal.js';
import { toJson, tooLarge } from './json-safety.js';
import { HIDDEN, personalPaths, SEALED, swapValues } from './personal-fields.js';
import { hydrate, isPayload, type Payload, type Shape, shapeOf } from './shape.js';
import { outputOf, storedOutput } from './standard-schema.js';
import { OCCURRED_AT } from './time.js';
import { assertValid } from './validation.js';

export interface EncodeOptions {
  businessId?: string | number;
  /** The key to use if the event's type derives none. An event that derives a different key is refused. */
  key?: string;
  meta?: EventMeta;
  occurredAtMs?: number;
  /** Makes an equal payload of the same type a duplicate for this long. */
  uniqueMs?: number;
  append?: AppendMark;
}

// 66 bits are enough: a digest is compared only with digests of the same type and business ID.
const DIGEST_LENGTH = 11;
const UNIQUE_DIGEST_LENGTH = 22;

/** Validates an event and gives its stored form. Fails with `INVALID_EVENT` or `EVENT_TOO_LARGE`. */
export function encodeEvent(event: unknown, options: EncodeOptions = {}): EncodedEvent {
  return encodeAs(definitionOfEvent(event), event, options);
}

/** Like `encodeEvent`, for a payload that is no instance of its class. */
export function encodeAs(definition: EventDefinition, event: unknown, options: EncodeOptions): EncodedEvent {
  const { type, topic, shape, names, storeAs, subjectOf, validate } = definition;
  const given = toJson(event as object, shape, `Invalid ${type} event`, validate !== undefined);
  const { json: data, copy: read } = validate ? storedOutput(validate, given, shape, type) : given;

  // Validate the copy that readers will get, so that no event passes here and then fails on reading.
  const payload = read as Payload;
  const personal = subjectOf && takePersonal(definition, payload);
  // Compare retries by the payload as given, since a schema may fill in a different default each time.
  const asGiven = personal && data !== given.json ? hideMarked(given.copy as Payload, shape) : personal;
  const compared = definition.businessIdOf || options.businessId !== undefined || options.uniqueMs !== undefined;
  const digest = compared ? (asGiven?.digest ?? hashOfSorted(given.sorted)) : '';
  const copy = hydrate(validate ? outputOf(validate, payload, type) : payload, shape);
  assertValid(copy, type);

  const statedKey = toIdentifier(options.key, 'key', type);
  const key = deriveIdentifier(definition.keyOf, copy, 'key', type) ?? statedKey;
  if (statedKey !== undefined && key !== statedKey) {
    throw new StreamBusError(
      'INVALID_EVENT',
      `This ${type} event has the key ${quote(key!)}, so it cannot join the history of ${quote(statedKey)}. Append it to its own key.`,
    );
  }
  const statedId = toIdentifier(options.businessId, 'business ID', type);
  const businessId = statedId ?? deriveIdentifier(definition.businessIdOf, copy, 'business ID', type);
  const meta = encodeMeta(businessId, definition.schema, options, type);
  if (!fits(data + meta, MAX_EVENT_BYTES)) {
    throw tooLarge(`This ${type} event`);
  }
  const encoded: EncodedEvent = {
    topic,
    type: storeAs,
    data: personal?.data ?? data,
    key,
    businessId,
    meta,
    digest: digest.slice(0, DIGEST_LENGTH),
    ignoreChanges: definition.ignoreChanges,
    once:
      options.uniqueMs === undefined
        ? undefined
        : { token: `${names[0]} ${digest.slice(0, UNIQUE_DIGEST_LENGTH)}`, forMs: options.uniqueMs },
  };
  if (names.length > 1) encoded.aliases = names.filter((name) => name !== storeAs);
  if (!personal) return encoded;
  const { paths, values } = personal;
  const subject = subjectOfEvent(definition, copy);
  const parts = { definition, data: personal.data, values };
  assertImpersonal(parts, 'subject', subject, subjectOf);
  assertImpersonal(parts, 'key', key, definition.keyOf);
  assertImpersonal(parts, 'business ID', businessId, statedId === undefined ? definition.businessIdOf : undefined);
  encoded.personal = [{ owners: [{ subject }], paths, values, given: asGiven?.data }];
  return encoded;
}

/** Replaces the personal values with placeholders. Returns the resulting JSON, its digest and the removed values. */
function hideMarked(payload: Payload, shape: Shape) {
  const paths = personalPaths(payload, shape);
  const values = swapValues(payload, paths, () => HIDDEN);
  return { paths, values, data: JSON.stringify(payload), digest: hashOf(payload) };
}

/** Like `hideMarked`, but leaves the payload unchanged. Undefined if the payload has no personal values. */
function takePersonal({ shape, validate, type }: EventDefinition, payload: Payload) {
  const stored = hideMarked(payload, shape);
  const { paths, values } = stored;
  if (paths.length === 0) return undefined;
  if (validate) {
    swapValues(payload, paths, () => null);
    outputOf(
      validate,
      structuredClone(payload),
      type,
      'A @Personal field reads as null after an erasure, so its schema must take that.',
    );
  }
  // Copies, since hydration works in place.
  swapValues(payload, paths, (place) =>
    typeof values[place] === 'object' ? structuredClone(values[place]) : values[place],
  );
  return stored;
}

export function subjectOfEvent({ subjectOf, type }: EventDefinition, event: object): string {
  const subject = deriveIdentifier(subjectOf, event, 'subject', type);
  if (subject !== undefined) return subject;
  throw new StreamBusError(
    'INVALID_EVENT',
    `This ${type} event has personal data, but no subject, so it could never be erased. Give it one.`,
  );
}

/** The digest that a stored payload was published with. Undefined if it is not JSON. */
export function digestOf(data: string): string | undefined {
  try {
    return hashOf(JSON.parse(data) as Payload).slice(0, DIGEST_LENGTH);
  } catch {
    return undefined;
  }
}

function hashOf(payload: Payload): string {
  return hashOfSorted(stableStringify(payload));
}

function hashOfSorted(json: string): string {
  return hash('sha256', json, 'base64url');
}

function encodeMeta(
  businessId: string | undefined,
  schema: number,
  { meta: given, occurredAtMs, append }: EncodeOptions,
  type: string,
): string {
  const cause = currentCause.getStore();
  if (!cause && given === undefined && occurredAtMs === undefined && schema === 1)
    return metaJson(businessId, append && { [APPEND]: append });
  let meta: EventMeta = { correlationId: cause?.correlationId, causationId: cause?.causationId };
  if (given !== undefined) {
    if (!isPayload(given))
      throw new StreamBusError('INVALID_EVENT', `The meta of this ${type} event must be an object.`);
    toJson(given, shapeOf(Object), `Invalid meta of this ${type} event`);
    const stated = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
    // A forwarded `ctx.meta` holds the business ID, schema and time of another event.
    meta = { ...meta, ...stated, businessId: undefined, [SEALED]: undefined };
  }
  meta.schema = schema > 1 ? schema : undefined;
  meta[APPEND] = append;
  if (given !== undefined || occurredAtMs !== undefined)
    meta[OCCURRED_AT] = occurredAtMs === undefined ? undefined : new Date(occurredAtMs).toISOString();
  return metaJson(businessId, meta);
}

/** A meta as it is stored: empty if it holds nothing. */
export function metaJson(businessId: string | undefined, meta?: EventMeta): string {
  const json = meta ? JSON.stringify(meta) : '{}';
  if (businessId === undefined) return json === '{}' ? '' : json;
  // `businessId` must come first, so that a group's fetch finds it without parsing the rest. The text is joined by hand
  // because an object would put a name like "1" first.
  return `{"businessId":${JSON.stringify(businessId)}${json === '{}' ? '' : ','}${json.slice(1)}`;
}
