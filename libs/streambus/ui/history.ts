import { useMemo, useRef } from 'preact/hooks';
import type { Sample } from '../src/core/reporting/sample.js';
import type { Status } from './api.js';

const KEPT_MS = 5 * 60_000;
/** Samples are a minute apart, so a longer silence is a time when no process ran. */
const GAP_MS = 150_000;

export interface Reading {
  atMs: number;
  status: Status;
}

/** The statuses of the last few minutes, which carry a chart on from its last recorded sample. */
export function useReadings(status: Status | undefined): Reading[] {
  const readings = useRef<Reading[]>([]);
  return useMemo(() => {
    const atMs = Date.now();
    if (status) readings.current = [...readings.current.filter((old) => atMs - old.atMs < KEPT_MS), { atMs, status }];
    return readings.current;
  }, [status]);
}

type Field = Exclude<keyof Sample, 'atMs'>;

const followsGap = (samples: Sample[], place: number) =>
  samples[place]!.atMs - (samples[place - 1]?.atMs ?? Infinity) > GAP_MS;

export function levels(samples: Sample[], field: Field): (number | null)[] {
  return samples.map((sample, place) => (followsGap(samples, place) ? null : sample[field]));
}

/** How fast a total grew each second, over at least three. */
export function rates(samples: Sample[], field: Field): (number | null)[] {
  return samples.map((sample, place) => {
    const earlier = samples.slice(Math.max(0, place - 10), place).findLast(({ atMs }) => sample.atMs - atMs >= 3_000);
    if (!earlier || followsGap(samples, place)) return null;
    return (1_000 * Math.max(0, sample[field] - earlier[field])) / (sample.atMs - earlier.atMs);
  });
}
