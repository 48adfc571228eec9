/** An entry as Redis returns it: its ID, and its fields as alternating names and values. */
export type StreamEntry = [id: string, fields: string[]];

/** What travels with an event beside its payload: the fields below, and your own. */
export interface EventMeta {
  /** Set by the bus. One given in `meta` is dropped: use the `businessId` option. */
  businessId?: string;
  /** Shared by all events that one first event led to. */
  correlationId?: string;
  /** The event whose handler published this one, as `topic[:partition]/id`. */
  causationId?: string;
  /** The W3C trace context of the publish. */
  traceparent?: string;
  /** The payload's schema, if above 1. */
  schema?: number;
  [name: string]: unknown;
}

export type Path = (string | number)[];

/** Whose a value is. With `keyId` it stays under that key, so that storing it again cannot undo an erasure. */
export interface Owner {
  subject: string;
  keyId?: string;
}

/** The values that have been taken out of a payload. They are erased with any of their owners. */
export interface PersonalValues {
  owners: Owner[];
  paths: Path[];
  values: unknown[];
  /** They are null because their key has been destroyed. */
  erased?: true;
  /** The rest of the event as its publisher gave it, if that is not what is stored. */
  given?: string;
}

/** An event that has passed validation, in its stored form. */
export interface EncodedEvent {
  topic: string;
  /** The name that is stored, and the type's others, under which its business ID may have been. */
  type: string;
  aliases?: readonly string[];
  /** The payload as JSON. */
  data: string;
  key?: string;
  businessId?: string;
  /** The meta as JSON; empty if there is none. */
  meta: string;
  /** Equal for equal payloads, whatever their property order. Empty if nothing will compare it. */
  digest: string;
  /** A repeat of the business ID with another payload is a duplicate, not a conflict. */
  ignoreChanges?: boolean;
  /** Any other event with this token is a duplicate for `forMs`. It may also be stored under the token `formerly`. */
  once?: { token: string; forMs: number; formerly?: string };
  /** Of another program's entry: all its fields, which are stored as they are. */
  fields?: string[];
  /** What `data` lacks, until it is sealed into `meta`. It must never be stored. */
  personal?: PersonalValues[];
}

/** Names one occurrence of an event: in a topic's dedup records, a group's ledger, and what a projection has seen. */
export function dedupField(type: string, businessId: string): string {
  return `${type} ${businessId}`;
}

/** An entry's fields in the order in which the bus writes them, as redis/lua/lib/entry.lua does. */
export function entryFields(type: string, data: string, key?: string, version?: string, meta?: string): string[] {
  if (key === undefined || version === undefined)
    return meta === undefined ? ['type', type, 'data', data] : ['type', type, 'data', data, 'meta', meta];
  return meta === undefined
    ? ['type', type, 'data', data, 'key', key, 'version', version]
    : ['type', type, 'data', data, 'key', key, 'version', version, 'meta', meta];
}

/** A flat list of names and values, as Redis gives them. */
export function pairsOf(flat: readonly string[]): [string, string][] {
  const pairs: [string, string][] = [];
  for (let i = 0; i < flat.length; i += 2) pairs.push([flat[i]!, flat[i + 1]!]);
  return pairs;
}

export function fieldsToRecord(fields: readonly string[]): Record<string, string> {
  // Unlike assignment, this keeps a field named __proto__.
  return Object.fromEntries(pairsOf(fields));
}

/** In characters. */
export function sizeOfFields(fields: readonly string[]): number {
  let size = 0;
  for (const text of fields) size += text.length;
  return size;
}
