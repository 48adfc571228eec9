import { plainLines } from '../src/core/reporting/plain-text.js';

export const figure = (value: number) => value.toLocaleString('en', { maximumFractionDigits: 0 });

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
