import { stringify as stableStringify } from 'safe-stable-stringify';
import { EntryDecoder } from '../events/decode.js';
import { type EncodedEvent, entryFields } from '../events/entry.js';
import { definitionsOfTopic } from '../events/event-type.js';
import { revealedIn } from '../events/personal-fields.js';
import { type PersonalData, sealedEntry } from '../personal/personal-data.js';

/** With personal data a digest ends in `.<key>.<values>`. The values are comparable only under the same key. */
export function differs(earlier: string, digest: string): boolean {
  const [earlierPayload, earlierKey, ...earlierValues] = earlier.replace(/^~/, '').split('.');
  const [payload, key, ...values] = digest.split('.');
  return earlierPayload !== payload || (earlierKey === key && earlierValues.join() !== values.join());
}

type Fields = readonly string[];

/**
 * Rechecks a call that was refused because a business ID came with another digest. The events may still decode to the
 * same values as their first publish, as after a schema change. If so, returns them marked to count as duplicates.
 * `firsts` has, for each event whose business ID is known, a function that reads the first entry.
 */
export async function asRepeats(
  events: readonly EncodedEvent[],
  firsts: readonly ((() => Promise<Fields | undefined>) | undefined)[],
  personal: PersonalData,
): Promise<EncodedEvent[] | undefined> {
  const decoder = new EntryDecoder({}, definitionsOfTopic(events[0]!.topic));
  const isConverted = ({ type }: EncodedEvent) => {
    const { validate, schema = 1 } = decoder.definitionOf(type) ?? {};
    return validate !== undefined || schema > 1;
  };
  if (!events.some(isConverted)) return undefined;

  for (const [place, event] of events.entries()) {
    if (!firsts[place]) continue;
    const first = await firsts[place]();
    if (!first) return undefined;
    const repeat = entryFields(event.type, event.data, event.key, '1', event.meta || undefined);
    const both = await personal.open([first, repeat]);
    // Erased values cannot be compared, so if either event has some, both are compared without personal values.
    const isErased = both.some((fields) => revealedIn(fields).some((values) => values.erased));
    const [a, b] = (isErased ? [first, repeat].map(erased) : both).map((fields) => {
      const decoded = decoder.decode(fields, false);
      return decoded.kind === 'event'
        ? stableStringify([decoded.key, event.ignoreChanges || decoded.event])
        : undefined;
    });
    if (a === undefined || a !== b) return undefined;
  }
  return events.map((event, place) => (firsts[place] ? { ...event, ignoreChanges: true } : event));
}

/** The entry as it reads after an erasure. */
function erased(fields: Fields): Fields {
  const entry = sealedEntry(fields);
  return entry?.open(entry.ids.map((id) => ({ id, subject: '', secret: undefined }))) ?? fields;
}
