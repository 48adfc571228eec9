import { isDeepStrictEqual } from 'node:util';
import { StreamBusError } from '../errors.js';
import type { TopicRecord } from '../topic.js';
import { upcast } from './decode.js';
import { digestOf, encodeAs, type EncodeOptions, subjectOfEvent } from './encode.js';
import type { EncodedEvent, Path } from './entry.js';
import { type EventDefinition, type IdentifierSource, uncheckedDefinition } from './event-type.js';
import { deriveIdentifier, type IdentifierRole } from './identifier.js';
import { assertImpersonal } from './impersonal.js';
import { ownValue, personalPaths, type Seal, swapValues, withPersonal, withSeals } from './personal-fields.js';
import { hydrate, type Payload } from './shape.js';
import { NEEDS_CLASS } from './type-records.js';

/** An event as plain data, not a class instance: for example from an import file or a transport. */
export interface StatedEvent {
  topic: string;
  type: string;
  schema: number;
  data: Payload;
  /** The event's encrypted `$personal` meta, if it comes from an export. */
  seals?: Seal[];
}

export interface StatedOptions extends EncodeOptions {
  /** The identifiers that may be missing when only the event's class could derive them. */
  mayLack?: readonly IdentifierRole[];
}

/**
 * Encodes a plain payload without validating it. The `known` definition, if any, gives the key, the business ID and the
 * personal fields. Fails with `INVALID_EVENT` or `EVENT_TOO_LARGE`.
 */
export function encodeStated(
  stated: StatedEvent,
  known: EventDefinition | undefined,
  options: StatedOptions,
): EncodedEvent {
  const { topic, type, schema, seals = [] } = stated;
  const unchecked = {
    ...uncheckedDefinition(topic, type, schema),
    ...(known && { names: known.names, ignoreChanges: known.ignoreChanges }),
  };
  const lifted = known && liftedPayload(stated, known);
  const derive = (role: IdentifierRole, source: IdentifierSource | undefined, given: string | number | undefined) => {
    if (lifted && source !== NEEDS_CLASS)
      return deriveIdentifier(source, hydrate(structuredClone(lifted), known.shape), role, type);
    if (!source || given !== undefined || options.mayLack?.includes(role)) return undefined;
    throw needsClass(type, `has a ${role} that only its class can derive`, `State its ${role}, or load`);
  };
  const key = derive('key', known?.keyOf, options.key);
  const businessId = options.businessId ?? derive('business ID', known?.businessIdOf, undefined);
  const encode = (definition: EventDefinition, data: Payload) =>
    encodeAs({ ...definition, keyOf: () => key }, data, { ...options, businessId });

  if (known?.subjectOf && !lifted && seals.length === 0) throw needsClass(type, 'may have personal data in plain text');
  const paths = known?.subjectOf && lifted ? plainPaths(stated, known, lifted) : [];
  if (paths.length > 0 && known!.eventClass === Object)
    throw needsClass(type, 'has personal data, which must be encrypted');
  // The paths of personal fields are known only for the current schema, so an older payload is stored upcast.
  const isLifted = paths.length > 0 && schema < known!.schema;
  if (isLifted && seals.length > 0) {
    throw new StreamBusError(
      'INVALID_EVENT',
      `This ${type} event has an older schema, and personal data that is only partly encrypted. Take it from "streambus export --subject".`,
    );
  }
  const event = isLifted ? encode({ ...unchecked, schema: known!.schema }, lifted!) : encode(unchecked, stated.data);
  const sealedOne = seals.length > 0 ? { ...event, meta: withSeals(event.meta, seals) } : event;
  if (paths.length === 0) return sealedOne;
  const subject = subjectOfEvent(known!, hydrate(structuredClone(lifted!), known!.shape));
  const marked = withPersonal(sealedOne, [{ owners: [{ subject }], paths: personalPaths(lifted, known!.shape) }]);
  const parts = { definition: known!, data: marked.data, values: marked.personal![0]!.values };
  assertImpersonal(parts, 'subject', subject, known!.subjectOf);
  assertImpersonal(parts, 'key', event.key, known!.keyOf);
  assertImpersonal(
    parts,
    'business ID',
    event.businessId,
    options.businessId === undefined ? known!.businessIdOf : undefined,
  );
  return { ...marked, digest: event.digest && digestOf(marked.data)! };
}

/** The schema version in a meta; 1 if there is none. Fails with `INVALID_EVENT`. */
export function statedSchema(meta: { schema?: unknown } | null | undefined): number {
  const schema = meta?.schema ?? 1;
  if (typeof schema === 'number' && /^[1-9]\d{0,5}$/.test(String(schema))) return schema;
  throw new StreamBusError('INVALID_EVENT', 'Its "meta.schema" must be a whole number from 1.');
}

/** The payload upcast to the class's schema, with null for encrypted values. Undefined if it cannot be upcast. */
export function liftedPayload(
  { data, schema, seals = [] }: Omit<StatedEvent, 'topic' | 'type'>,
  known: EventDefinition,
): Payload | undefined {
  if (schema > known.schema) return undefined;
  const payload = structuredClone(data);
  for (const [, paths] of seals) swapValues(payload, paths, () => null);
  try {
    return JSON.parse(JSON.stringify(upcast(payload, known, schema))) as Payload;
  } catch {
    return undefined;
  }
}

/** The paths of unencrypted personal values in the upcast payload. A constant that an upcast adds is not personal. */
export function plainPaths(
  stated: Omit<StatedEvent, 'topic' | 'type'>,
  known: EventDefinition,
  lifted: Payload,
): Path[] {
  const paths = personalPaths(lifted, known.shape);
  if (paths.length === 0 || stated.schema === known.schema) return paths;
  const changed: unknown = JSON.parse(JSON.stringify(stated.data), (_, value: unknown) =>
    typeof value === 'string'
      ? `x${value}x`
      : typeof value === 'number'
        ? 2 * value + 1
        : typeof value === 'boolean'
          ? !value
          : value,
  );
  const other = liftedPayload({ ...stated, data: changed as Payload }, known);
  return paths.filter((path) => !isDeepStrictEqual(path.reduce(ownValue, lifted), path.reduce(ownValue, other)));
}

function needsClass(type: string, fault: string, remedy = 'Load'): StreamBusError {
  return new StreamBusError(
    'INVALID_EVENT',
    `This ${type} event ${fault}. ${remedy} its class, as the CLI does with --app.`,
  );
}

/**
 * The identifiers that an entry may lack because groups and projections derive them on reading. None for an aggregate's
 * topic or a partitioned topic: both need the key when the entry is stored.
 */
export function readersDerive(topic: TopicRecord | undefined): IdentifierRole[] {
  return topic?.eventSourced || (topic?.partitions ?? 1) > 1 ? [] : ['key', 'business ID'];
}
