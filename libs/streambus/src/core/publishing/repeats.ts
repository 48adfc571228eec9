import { stringify as stableStringify } from 'safe-stable-stringify';
import { EntryDecoder } from '../events/decode.js';
import { type EncodedEvent, entryFields } from '../events/entry.js';
import { definitionsOfTopic } from '../events/event-type.js';
import { PersonalData } from '../personal/personal-data.js';

/** A digest of personal data goes on with `.<key>.<values>`. Those values can be compared only under one key. */
export function differs(earlier: string, digest: string): boolean {
  const [earlierPayload, earlierKey, ...earlierValues] = earlier.replace(/^~/, '').split('.');
  const [payload, key, ...values] = digest.split('.');
  return earlierPayload !== payload || (earlierKey === key && earlierValues.join() !== values.join());
}

/**
 * Whether events whose digests differ from those of their first publish still read the same, as when they are retried
 * across a change of schema. `entryOf` gives the first entry of the event at a place.
 */
export async function readTheSame(
  events: readonly EncodedEvent[],
  entryOf: (place: number) => Promise<readonly string[] | undefined>,
  personal: PersonalData,
): Promise<boolean> {
  const decoder = new EntryDecoder({}, definitionsOfTopic(events[0]!.topic));
  const isConverted = ({ type }: EncodedEvent) => {
    const { validate, schema = 1 } = decoder.definitionOf(type) ?? {};
    return validate !== undefined || schema > 1;
  };
  if (!events.some(isConverted)) return false;
  const read = async (fields: readonly string[] | undefined, { ignoreChanges }: EncodedEvent) => {
    const decoded = fields && decoder.decode(await personal.openOne(fields), false);
    return decoded?.kind === 'event' ? stableStringify([decoded.key, ignoreChanges || decoded.event]) : undefined;
  };
  for (const [place, event] of events.entries()) {
    const first = await read(await entryOf(place), event);
    const fields = entryFields(event.type, event.data, event.key, '1', event.meta || undefined);
    if (first === undefined || first !== (await read(fields, event))) return false;
  }
  return true;
}
