import prettyMs from 'pretty-ms';

/** Such as `1h 30m`: the two largest units of an age or a wait. */
export const roughly = (ms: number) => prettyMs(ms, { unitCount: 2, secondsDecimalDigits: 0 });

/** A duration with all its units, for showing a setting. */
export const exactly = (ms: number) => prettyMs(ms, { separateMilliseconds: true });

/** Such as `5m 2s ago` or `in 1d 12h`. */
export function relative(time: string | number): string {
  const ahead = new Date(time).getTime() - Date.now();
  if (Math.abs(ahead) < 1_000) return 'now';
  return ahead > 0 ? `in ${roughly(ahead)}` : `${roughly(-ahead)} ago`;
}
