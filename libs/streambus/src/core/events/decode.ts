import { configError, hasCode, quote, StreamBusError } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import type { Topic } from '../topic.js';
import { dedupField, type EventMeta } from './entry.js';
import { type EntryFormat, type Envelope, payloadOf, readEnvelope } from './envelope.js';
import { byEveryName, type EventDefinition } from './event-type.js';
import { withoutValues } from './hiding.js';
import { deriveIdentifier, toIdentifier } from './identifier.js';
import { lacksValues, revealedIn, sealsOf } from './personal-fields.js';
import { roundedPath } from './rounding.js';
import { hydrate, isPayload, type Payload } from './shape.js';
import { steadyOutput } from './standard-schema.js';
import { assertValid } from './validation.js';

const STORED_REMEDY = 'A stored event cannot change: relax the rule, mend it in an "upcast", or skip it.';

export interface DecodedEvent {
  kind: 'event';
  definition: EventDefinition;
  /** An instance of the definition's class, upcast and validated. */
  event: object;
  /** The type's current name, and the name stored in the entry. */
  type: string;
  storedType: string;
  key: string | undefined;
  version: number | undefined;
  businessId: string | undefined;
  meta: EventMeta;
}

/** An entry that this process cannot read, but another could. `sealed` means its personal data is still encrypted. */
export interface UnknownEvent {
  kind: 'unknown-type' | 'newer-schema' | 'sealed';
  type: string;
  schema: number;
  key: string | undefined;
}

/** An entry that is not a valid event. `type` and `key` are set if they could be read. */
export interface InvalidEntry {
  kind: 'invalid';
  type: string | undefined;
  key: string | undefined;
  /** Says what is wrong, without quoting the payload. */
  error: StreamBusError;
}

export type Decoded = DecodedEvent | UnknownEvent | InvalidEntry;

/** Reads a topic's entries, whichever program wrote them, into instances of the given event classes. */
export class EntryDecoder {
  /** Whether it reads a class with `@Personal` fields. */
  readonly readsPersonal: boolean;
  private readonly definitions: ReadonlyMap<string, EventDefinition>;

  constructor(
    private readonly format: EntryFormat,
    definitions: ReadonlyMap<string, EventDefinition>,
  ) {
    this.definitions = byEveryName(definitions.values());
    this.readsPersonal = [...definitions.values()].some(({ subjectOf }) => subjectOf);
  }

  definitionOf(type: string | undefined): EventDefinition | undefined {
    return this.definitions.get(type!);
  }

  /** Fails with `INVALID_CONFIG` if the topic is recorded as needing a `decode` function that this process lacks. */
  static for(topic: Topic, definitions: ReadonlyMap<string, EventDefinition>): EntryDecoder {
    if (topic.decoded && !topic.decode) {
      throw configError(
        'contradicts-record',
        `Topic "${topic.name}" is read with a "decode" function, which Redis cannot record. Give this service the same one in "topics".`,
      );
    }
    return new EntryDecoder(topic, definitions);
  }

  /** Never throws. */
  envelope(fields: readonly string[]): Envelope {
    return readEnvelope(fields, this.format);
  }

  /** Never throws. `validates = false` skips the class's rules, for entries that are checked at another time. */
  decode(fields: readonly string[], validates = true): Decoded {
    const envelope = this.envelope(fields);
    const { type } = envelope;
    let { key } = envelope;
    if (type === undefined) return { kind: 'invalid', type, key, error: invalid(envelope.fault!) };

    const definition = this.definitions.get(type);
    const schema = envelope.meta.schema ?? 1;
    if (!definition) return { kind: 'unknown-type', type, schema, key };
    if (schema > definition.schema) return { kind: 'newer-schema', type, schema, key };
    if (sealsOf(envelope.meta).length > 0) return { kind: 'sealed', type, schema, key };
    const mayLack = lacksValues(fields) ? 'any' : 'personal';
    try {
      const { validate, shape } = definition;
      const payload = upcast(payloadOf(envelope, shape), definition, schema);
      const event = hydrate(
        validate ? steadyOutput(validate, payload, type, STORED_REMEDY, mayLack === 'any') : payload,
        shape,
      );
      // Derive the key before the other checks, so that an invalid event still holds back later events of its key.
      key ??= deriveKey(definition, event);
      if (envelope.fault) throw invalid(envelope.fault);
      if (validates && envelope.data !== undefined && !envelope.decoded) assertUnrounded(envelope.data);
      if (validates) assertValid(event, type, STORED_REMEDY, mayLack);
      const businessId =
        toIdentifier(envelope.meta.businessId, 'business ID', type) ??
        deriveIdentifier(definition.businessIdOf, event, 'business ID', type);
      return {
        kind: 'event',
        definition,
        event,
        type: definition.type,
        storedType: type,
        key,
        version: envelope.version,
        businessId,
        meta: envelope.meta,
      };
    } catch (error) {
      const fault = hasCode(error, 'INVALID_EVENT')
        ? error
        : invalid(`reading it threw: ${describeFailure(error).message}`);
      return { kind: 'invalid', type, key, error: withoutValues(fault, revealedIn(fields)) as StreamBusError };
    }
  }
}

/** Converts a payload from its stored schema to its class's schema. Throws whatever an upcast throws. */
export function upcast(stored: unknown, definition: EventDefinition, from: number): Payload {
  let payload = stored;
  for (let schema = from; schema < definition.schema && isPayload(payload); schema++) {
    const lift = definition.upcast[schema];
    if (!lift) throw invalid(`it has schema ${schema}; add that schema to "upcast" on ${definition.eventClass.name}`);
    // Hydration works in place, and the result may share objects with the upcast's own constants.
    payload = structuredClone(lift(payload));
  }
  if (!isPayload(payload)) throw invalid('its payload is not a JSON object');
  return payload;
}

/** Why this process cannot read the entry, and the remedy. The text starts with "is", to follow a subject. */
export function whyUnknown({ kind, type, schema }: UnknownEvent): string {
  if (kind === 'newer-schema')
    return `is a ${type} event of schema ${schema}, which is newer than this process knows. Use a process with the newer class`;
  if (kind === 'sealed')
    return `is a ${type} event with personal data, and this process has no key store. Give StreamBusModule "personalData", or personalData: 'omit' to read events without those fields`;
  return `is of type ${quote(type)}, for which this process has no class. If the type was renamed, list that name in "formerly". Otherwise import its class, or declare an empty one with @EventType`;
}

/** For a caller that has asked for an entry which cannot be read. `subject` names it. */
export function unreadable(entry: UnknownEvent | InvalidEntry, subject: string): StreamBusError {
  if (entry.kind !== 'invalid') return new StreamBusError('UNKNOWN_EVENT', `${subject} ${whyUnknown(entry)}.`);
  const { message, path } = entry.error;
  return new StreamBusError('INVALID_EVENT', `${subject} cannot be read. ${message}`, { path, reason: 'stored' });
}

/**
 * The field under which ledgers and projections record an event: the type's oldest name plus the business ID. Empty if
 * the event has no business ID.
 */
export function ledgerFieldOf({ definition, businessId }: Pick<DecodedEvent, 'definition' | 'businessId'>): string {
  return businessId === undefined ? '' : dedupField(definition.names[0]!, businessId);
}

function deriveKey(definition: EventDefinition, event: object): string | undefined {
  try {
    return deriveIdentifier(definition.keyOf, event, 'key', definition.type);
  } catch (error) {
    // A failed rule explains a missing key better than the key function's own error.
    assertValid(event, definition.type, STORED_REMEDY, 'personal');
    throw error;
  }
}

function assertUnrounded(json: string): void {
  const path = roundedPath(json);
  if (path === undefined) return;
  const { code, message } = invalid(
    `${quote(path)} is a number beyond 2^53, which would be rounded. Its producer must send it as text`,
  );
  throw new StreamBusError(code, message, { path });
}

function invalid(reason: string): StreamBusError {
  return new StreamBusError('INVALID_EVENT', `The entry cannot be read as an event: ${reason}.`);
}
