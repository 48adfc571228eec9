/** Everything that a trial can measure, with its heading and its decimal places. */
export const FIGURES = {
  events: ['events', 0],
  concurrency: ['concurrency', 0],
  rate: ['events/s', 0],
  nodeCpuUs: ['Node µs/event', 1],
  redisCpuUs: ['Redis µs/event', 1],
  busiestPercent: ['busiest primary, %', 0],
  p50Ms: ['p50 ms', 2],
  p95Ms: ['p95 ms', 2],
  p99Ms: ['p99 ms', 2],
  peakMb: ['peak MB', 0],
  storedBytes: ['bytes/event', 0],
  longestScriptMs: ['longest script ms', 1],
  handledPercent: ['handled after a kill, %', 2],
  missing: ['IDs missing', 0],
  repeated: ['IDs repeated', 0],
} as const;

export type Figure = keyof typeof FIGURES;
export type Figures = Partial<Record<Figure, number>>;

export function format(figure: Figure, value: number | undefined): string {
  const digits = FIGURES[figure][1];
  return value?.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits }) ?? '';
}

/** By nearest rank. */
export function percentile(values: readonly number[], percent: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1]!;
}

/** Each figure's median. Of an even number of rounds, it is halfway between the middle two. */
export function medians(rounds: readonly Figures[]): Figures {
  const medianOf = (figure: Figure) => {
    const sorted = rounds.map((round) => round[figure]!).toSorted((a, b) => a - b);
    return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
  };
  return Object.fromEntries((Object.keys(rounds[0]!) as Figure[]).map((figure) => [figure, medianOf(figure)]));
}
