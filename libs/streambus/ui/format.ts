import { plainLines } from '../src/core/reporting/plain-text.js';

const UNITS = [
  [86_400_000, 'd'],
  [3_600_000, 'h'],
  [60_000, 'min'],
] as const;

export const figure = (value: number) => value.toLocaleString('en', { maximumFractionDigits: 0 });

export function duration(ms: number): string {
  const [size, unit] = UNITS.find(([least]) => ms >= least) ?? [1_000, 's'];
  return `${Math.round(ms / size)} ${unit}`;
}

export function relative(time: string | number): string {
  const ahead = new Date(time).getTime() - Date.now();
  if (Math.abs(ahead) < 1_000) return 'now';
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

export function total<Field extends string>(rows: readonly Record<Field, number>[], field: Field): number {
  return rows.reduce((sum, row) => sum + row[field], 0);
}

/** Indented only if it is JSON that survives parsing, so a large number is never shown rounded. */
export function payload(text: string): string {
  try {
    const value: unknown = JSON.parse(text);
    return plainLines(JSON.stringify(value) === text ? JSON.stringify(value, null, 2) : text);
  } catch {
    return plainLines(text);
  }
}

/** Another program may choose IDs that are no time. */
export const timeOfId = (id: string) => Math.min(Number(id.split('-')[0]), 8.64e15);

export const isoOfId = (id: string) => new Date(timeOfId(id)).toISOString();
