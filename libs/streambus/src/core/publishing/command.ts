import { hash } from 'node:crypto';
import { hasCode, quote, reworded, StreamBusError } from '../errors.js';
import type { EncodedEvent } from '../events/entry.js';
import { toJson } from '../events/json-safety.js';
import { shiftedId } from '../log/stream-id.js';

const DIGEST_LENGTH = 16;
const KEY_MARK_LENGTH = 6;

/** A request that takes effect once, however often it is repeated. */
export interface Command {
  id: string;
  /** The digest of the input. After the decision, `.<hash of key>` is added for each key that the command writes. */
  check: string;
}

/** A command that has stored events, with their IDs and versions. */
export interface StoredCommand {
  check: string;
  events: { id: string; version: number }[];
}

export const CHECK_PATTERN = new RegExp(`^[\\w-]{${DIGEST_LENGTH}}(\\.[\\w-]{${KEY_MARK_LENGTH}})+$`);

const digestOf = (id: string, text: string, length: number) => hash('sha256', id + text, 'base64url').slice(0, length);

/** Fails with `INVALID_EVENT` for an input that JSON would change, since two such inputs could look the same. */
export function commandOf(id: string, input: unknown): Command {
  try {
    return {
      id,
      check: digestOf(id, toJson({ input }, undefined, `Invalid command ${quote(id)}`, true).sorted, DIGEST_LENGTH),
    };
  } catch (error) {
    if (!hasCode(error, 'EVENT_TOO_LARGE')) throw error;
    throw reworded(error, `The input of command ${quote(id)} is over the limit of 1 MiB. Pass a hash of it.`);
  }
}

export function writing({ id, check }: Command, events: readonly EncodedEvent[]): Command {
  const marks = new Set(events.map(({ key }) => digestOf(id, key!, KEY_MARK_LENGTH)));
  return { id, check: [check, ...marks].join('.') };
}

/**
 * Fails with `DUPLICATE_CONFLICT` unless this command repeats the stored one: it has the same input, and loads at least
 * one key that the stored one wrote. Other keys may differ, such as a daily limit's key that contains the date.
 */
export function assertRepeats({ id, check }: Command, keys: readonly string[], first: StoredCommand): void {
  const [digest, ...written] = first.check.split('.');
  if (check === digest && keys.some((key) => written.includes(digestOf(id, key, KEY_MARK_LENGTH)))) return;
  const how = check === digest ? 'on other keys' : 'with another input';
  throw new StreamBusError(
    'DUPLICATE_CONFLICT',
    `Command ${quote(id)} has already run ${how}, so this call stored nothing. Repeat it as it was, or give a new command its own ID.`,
  );
}

/** A command's field among a stream's business IDs. No event type is empty, so the leading space avoids clashes. */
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
