/** An entry as Redis returns it: its ID, and its fields as alternating names and values. */
export type StreamEntry = [id: string, fields: string[]];

/** What travels with an event beside its payload: the fields below, and your own. */
export interface EventMeta {
  /** Set by the bus. One given in `meta` is dropped: use the `businessId` option. */
  businessId?: string;
  /** Shared by all events that descend from the same original event. */
  correlationId?: string;
  /** The event whose handler published this one, as `topic[:partition]/id`. */
  causationId?: string;
  /** The W3C trace context of the publish. */
  traceparent?: string;
  /** The payload's schema version, if above 1. */
  schema?: number;
  [name: string]: unknown;
}

export type Path = (string | number)[];

/**
 * The subject that a personal value belongs to. With `keyId` the value stays under that encryption key, so storing it
 * again cannot undo an erasure.
 */
export interface Owner {
  subject: string;
  keyId?: string;
}

/** The personal values taken out of a payload. Erasing any one of the owners erases them. */
export interface PersonalValues {
  owners: Owner[];
  paths: Path[];
  values: unknown[];
  /** The values are null because their encryption key has been destroyed. */
  erased?: true;
  /** The non-personal part of the payload as the publisher gave it, if that differs from what is stored. */
  given?: string;
}

/** An event that has passed validation, in its stored form. */
export interface EncodedEvent {
  topic: string;
  /** The type name to store. `aliases` are the type's other names, under which the business ID may be recorded. */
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
  /** Any other event with this token is a duplicate for `forMs`. `formerly` is an older token that also matches. */
  once?: { token: string; forMs: number; formerly?: string };
  /** For an entry that another program wrote: all its fields, which are stored unchanged. */
  fields?: string[];
  /** The personal values removed from `data`, in plain text until they are encrypted into `meta`. Never store this. */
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
