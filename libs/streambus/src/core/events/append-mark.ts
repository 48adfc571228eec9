/** The meta field that marks the events of an append with several events or a command. Readers never see it. */
export const APPEND = '$append';

export const MAX_APPEND_EVENTS = 1_000;

/** An event's position in its append (from 1) and the append's size. The first event also has any command ID. */
export type AppendMark = [place: number, size: number, commandId?: string];

export function appendMark(place: number, size: number, commandId?: string): AppendMark | undefined {
  if (place === 1 && commandId !== undefined) return [place, size, commandId];
  return size > 1 ? [place, size] : undefined;
}

/** Checks a stored mark, since another program may have written anything in that field. */
export function isAppendMark(value: unknown): value is AppendMark {
  if (!Array.isArray(value)) return false;
  const [place, size, commandId = ''] = value as [number, number, unknown];
  const isPlace = Number.isInteger(place) && Number.isInteger(size) && place >= 1 && place <= size;
  return isPlace && size <= MAX_APPEND_EVENTS && typeof commandId === 'string';
}
