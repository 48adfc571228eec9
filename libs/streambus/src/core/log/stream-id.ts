const MAX_PART = 2n ** 64n - 1n;

/** Lies before every entry; no entry can have it. */
export const ZERO_ID = '0-0';
export const MAX_ID = `${MAX_PART}-${MAX_PART}`;

/** Reads `ms-seq`, or a bare `ms` as that millisecond's first or last ID. Undefined if `text` is neither. */
export function parseId(text: string, bareAs: 'first' | 'last' = 'first'): string | undefined {
  const match = /^(\d{1,20})(?:-(\d{1,20}))?$/.exec(text);
  if (!match) return undefined;
  const time = BigInt(match[1]!);
  const sequence = match[2] === undefined ? (bareAs === 'first' ? 0n : MAX_PART) : BigInt(match[2]);
  return time <= MAX_PART && sequence <= MAX_PART ? `${time}-${sequence}` : undefined;
}

/** Orders two IDs as Redis writes them (no leading zeros) by number: `5-9` comes before `5-10`. */
export function compareIds(a: string, b: string): number {
  const dashA = a.indexOf('-');
  const dashB = b.indexOf('-');
  if (dashA !== dashB) return dashA - dashB;
  if (a.length !== b.length && a.startsWith(b.slice(0, dashB))) return a.length - b.length;
  return a < b ? -1 : a > b ? 1 : 0;
}

/** The ID just after `id`; `MAX_ID` has none and stays. */
export function nextId(id: string): string {
  const [time, sequence] = partsOf(id);
  if (sequence < MAX_PART) return `${time}-${sequence + 1n}`;
  return time < MAX_PART ? `${time + 1n}-0` : id;
}

/** The ID just before `id`; `ZERO_ID` has none and stays. */
export function previousId(id: string): string {
  const [time, sequence] = partsOf(id);
  if (sequence > 0n) return `${time}-${sequence - 1n}`;
  return time > 0n ? `${time - 1n}-${MAX_PART}` : id;
}

/** The ID some places later or earlier within the same millisecond. */
export function shiftedId(id: string, places: number): string {
  const start = id.indexOf('-') + 1;
  return places === 0 ? id : id.slice(0, start) + Math.max(0, Number(id.slice(start)) + places);
}

/** When the entry was added, in epoch milliseconds by Redis's clock. */
export function timeOfId(id: string): number {
  return Number(id.slice(0, id.indexOf('-')));
}

function partsOf(id: string): [bigint, bigint] {
  const [time, sequence] = id.split('-');
  return [BigInt(time!), BigInt(sequence!)];
}

/** The first ID after a position. No entry has the zero ID, so a range from the start of a stream may include it. */
export function firstAfter(position: string): string {
  return position === ZERO_ID ? ZERO_ID : nextId(position);
}
