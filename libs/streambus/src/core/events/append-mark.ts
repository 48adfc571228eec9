/** In the stored meta of each event of an append that has several events, or a command. Readers do not get it as meta. */
export const APPEND = '$append';

export const MAX_APPEND_EVENTS = 1_000;

/** An event's place in its append, from 1, and how many events that has. The first also names the command, if any. */
export type AppendMark = [place: number, size: number, commandId?: string];

export function appendMark(place: number, size: number, commandId?: string): AppendMark | undefined {
  if (place === 1 && commandId !== undefined) return [place, size, commandId];
  return size > 1 ? [place, size] : undefined;
}

/** Another program may have written anything there. */
export function isAppendMark(value: unknown): value is AppendMark {
  if (!Array.isArray(value)) return false;
  const [place, size, commandId = ''] = value as [number, number, unknown];
  const isPlace = Number.isInteger(place) && Number.isInteger(size) && place >= 1 && place <= size;
  return isPlace && size <= MAX_APPEND_EVENTS && typeof commandId === 'string';
}
