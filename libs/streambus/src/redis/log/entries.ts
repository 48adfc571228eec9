import type { LogEntry } from '../../core/log/log.js';

/** As XRANGE and XREADGROUP give an entry. One that was deleted has no fields. */
export type EntryBytes = [id: Buffer, fields: Buffer[] | null];

/** Longer texts seldom repeat, and would cost more to compare than to decode. */
const SHORT_BYTES = 32;

/** Decodes entries. Field names and the type usually repeat those of the previous entry, whose strings are reused. */
export function entriesOf(reply: readonly EntryBytes[]): LogEntry[] {
  let [lastBytes, lastFields] = [[] as Buffer[], [] as string[]];
  return reply.map(([id, given]) => {
    const bytes = given ?? [];
    const fields = bytes.map((text, place) =>
      isRepeat(text, lastBytes[place]) ? lastFields[place]! : text.toString(),
    );
    [lastBytes, lastFields] = [bytes, fields];
    return { id: id.toString(), fields };
  });
}

function isRepeat(text: Buffer, last: Buffer | undefined): boolean {
  if (text.length > SHORT_BYTES || text.length !== last?.length) return false;
  // From the end, where serial numbers differ.
  for (let place = text.length - 1; place >= 0; place--) if (text[place] !== last[place]) return false;
  return true;
}
