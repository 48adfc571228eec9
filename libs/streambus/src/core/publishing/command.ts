import { hash } from 'node:crypto';
import { quote, StreamBusError } from '../errors.js';
import type { EncodedEvent } from '../events/entry.js';
import { toJson } from '../events/json-safety.js';
import { shiftedId } from '../log/stream-id.js';

const DIGEST_LENGTH = 16;
const KEY_MARK_LENGTH = 6;

/** A request that counts once. */
export interface Command {
  id: string;
  /** `<digest of its input>.<a mark for each of its keys>`, which tells a repeat from another use of the ID. */
  check: string;
}

/** A command that has stored events, with their IDs and versions. */
export interface StoredCommand {
  check: string;
  events: { id: string; version: number }[];
}

export const CHECK_PATTERN = new RegExp(`^[\\w-]{${DIGEST_LENGTH}}(\\.[\\w-]{${KEY_MARK_LENGTH}})+$`);

/** Fails with `INVALID_EVENT` for an input that JSON would change, since two such inputs could look the same. */
export function commandOf(id: string, input: unknown, keys: readonly string[]): Command {
  const { sorted } = toJson({ input }, undefined, `Invalid command ${quote(id)}`, true);
  const digest = (text: string, length: number) => hash('sha256', id + text, 'base64url').slice(0, length);
  return { id, check: [digest(sorted, DIGEST_LENGTH), ...keys.map((key) => digest(key, KEY_MARK_LENGTH))].join('.') };
}

/**
 * Fails with `DUPLICATE_CONFLICT` unless the command repeats the stored one. One shared key is enough, since another may
 * follow from the date, as that of a daily limit does.
 */
export function assertRepeats({ id, check }: Command, first: StoredCommand): void {
  const [[digest, ...keys], [firstDigest, ...firstKeys]] = [check.split('.'), first.check.split('.')];
  if (digest === firstDigest && keys.some((key) => firstKeys.includes(key))) return;
  const how = digest === firstDigest ? 'on other keys' : 'with another input';
  throw new StreamBusError(
    'DUPLICATE_CONFLICT',
    `Command ${quote(id)} has already run ${how}, so this call stored nothing. Repeat it as it was, or give a new command its own ID.`,
  );
}

/** Where a command stands among a stream's business IDs. No event type is empty, so it takes none of their places. */
export function commandField(id: string): string {
  return ` command ${id}`;
}

/** What follows the first event's ID and version in a command's record. */
export function commandNote(
  { check }: Command,
  events: readonly EncodedEvent[],
  expected: readonly { key: string; version: number }[],
): string {
  const versions = new Map(expected.map(({ key, version }) => [key, version]));
  const next = (key: string) => versions.set(key, versions.get(key)! + 1).get(key);
  return `${events.map(({ key }) => next(key!)).join()} ${check}`;
}

export function readCommandRecord(record: string): StoredCommand {
  const [first, , versions, check] = record.split(' ');
  const events = versions!
    .split(',')
    .map((version, place) => ({ id: shiftedId(first!, place), version: Number(version) }));
  return { check: check!, events };
}
