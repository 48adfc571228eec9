import { types } from 'node:util';
import { configError, quote, StreamBusError } from '../errors.js';
import { fits, MAX_EVENT_BYTES, MAX_IDENTIFIER_BYTES } from '../limits.js';
import type { StoreReader } from './store.js';

/** A document's ID as text. Fails with `INVALID_CONFIG` for an ID that is too long or cannot be stored exactly. */
export function documentId(id: unknown): string {
  if (typeof id === 'number' && Math.abs(id) <= Number.MAX_SAFE_INTEGER) return String(id);
  if (typeof id === 'string' && fits(id, MAX_IDENTIFIER_BYTES) && id.isWellFormed()) return id;
  const found = typeof id === 'string' ? quote(id) : `of type ${typeof id}`;
  throw configError(
    'bad-option',
    `A document's ID is ${found}. Use a number, or well-formed text of at most ${MAX_IDENTIFIER_BYTES} bytes.`,
    { path: 'id' },
  );
}

/** Fails if the value is too large, or if JSON would lose part of it. */
export function documentJson(id: string, value: unknown): string {
  const json = JSON.stringify(value) as string | undefined;
  if (json === undefined) throw unstorable(id, `${typeof value} as its value`);
  if (!fits(json, MAX_EVENT_BYTES)) {
    throw new StreamBusError('EVENT_TOO_LARGE', `Document ${quote(id)} is over the limit of 1 MiB. Split it.`);
  }
  // JSON turns the values that it loses into `null` or `{}`, so a document with neither needs no second pass.
  if (json.includes('null') || json.includes('{}')) {
    JSON.stringify(value, (property, part: unknown) => {
      if (typeof part === 'number' && !Number.isFinite(part)) throw unstorable(id, `${part} in ${quote(property)}`);
      if (types.isMap(part) || types.isSet(part) || types.isPromise(part)) {
        throw unstorable(id, `a ${part.constructor.name} in ${quote(property)}`);
      }
      return part;
    });
  }
  return json;
}

export function parseDocument<Value>(json: string | undefined): Value | undefined {
  return json === undefined ? undefined : (JSON.parse(json) as Value);
}

function unstorable(id: string, what: string): StreamBusError {
  return new StreamBusError(
    'INVALID_EVENT',
    `Document ${quote(id)} has ${what}, which JSON cannot hold. Use text, finite numbers, booleans, arrays and objects.`,
  );
}

/** Whether a `perKey` projection may write the document for an event of the key. */
export function isOfKey(id: string, key: string): boolean {
  return id === key || id.startsWith(`${key}:`);
}

const MOST_READ = 1_000;
const READ_CHARACTERS = 2 * 1024 * 1024;

/** Yields each ID with its JSON. Document sizes are unknown up front, so batches start small and adapt. */
export async function* readDocuments(
  reader: StoreReader,
  ids: readonly string[],
): AsyncGenerator<[id: string, json: string | undefined]> {
  for (let [read, count] = [0, 32]; read < ids.length;) {
    const asked = ids.slice(read, (read += count));
    const found = await reader.documents(asked);
    const largest = found.reduce((most, json) => Math.max(most, json?.length ?? 0), 1);
    count = Math.ceil(Math.min(MOST_READ, 8 * count, READ_CHARACTERS / largest));
    yield* asked.map((id, place): [string, string | undefined] => [id, found[place]]);
  }
}
