import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { contains, gaps, type Intervals, union } from '../../libs/streambus/src/core/log/intervals.js';
import { parseRange } from '../../libs/streambus/src/core/log/range.js';

const LAST = 2n ** 64n - 1n;
const settings = { seed: 7, numRuns: 500 };

// Consecutive IDs across each place where text and number order differ, or the sequence carries into the time.
const starts = [0n, (5n << 64n) + 2n, (10n << 64n) - 8n, 2n ** 128n - 16n];
const idOf = (n: bigint) => `${n >> 64n}-${n & LAST}`;
const universe = fc
  .constantFrom(...starts)
  .map((start) => Array.from({ length: 16 }, (_, n) => idOf(start + BigInt(n))));
const pair = fc.tuple(fc.nat(15), fc.nat(15));

/** The unbroken runs of IDs that `has` accepts. */
function runs(ids: string[], has: (index: number) => boolean) {
  const found: string[][] = [];
  for (const [index, id] of ids.entries()) {
    if (!has(index)) continue;
    if (index > 0 && has(index - 1)) found.at(-1)![1] = id;
    else found.push([id, id]);
  }
  return found;
}

it('joins, searches and subtracts intervals as a set of IDs would', () => {
  const property = fc.property(universe, fc.array(pair, { maxLength: 6 }), pair, (ids, pairs, [from, to]) => {
    const intervals = pairs.reduce<Intervals>((all, [a, b]) => union(all, [ids[a], ids[b]]), []);
    const has = (index: number) => pairs.some(([a, b]) => a <= index && index <= b);
    expect(intervals).toEqual(runs(ids, has));
    expect(ids.map((id) => contains(intervals, id))).toEqual(ids.map((_, index) => has(index)));
    expect(gaps(intervals, [ids[from], ids[to]])).toEqual(runs(ids, (n) => from <= n && n <= to && !has(n)));
  });
  fc.assert(property, settings);
});

it('takes a range of IDs exactly when its ends are in numeric order', () => {
  const property = fc.property(universe, pair, (ids, [a, b]) => {
    if (a <= b) expect(parseRange(ids[a], ids[b])).toEqual({ from: ids[a], to: ids[b] });
    else expect(() => parseRange(ids[a], ids[b])).toThrow('Swap');
  });
  fc.assert(property, settings);
});

it('reads a moment as its whole millisecond, however it is written', () => {
  const property = fc.property(fc.integer({ min: 1e11, max: 4e12 }), (ms) => {
    const inIndia = new Date(ms + 5.5 * 3_600_000).toISOString().replace('Z', '+05:30');
    for (const bound of [ms, String(ms), new Date(ms), new Date(ms).toISOString(), inIndia]) {
      expect(parseRange(bound, bound)).toEqual({ from: `${ms}-0`, to: `${ms}-${LAST}` });
    }
  });
  fc.assert(property, settings);
});

it.each([
  ['2025-01-31', 'time zone'],
  ['2025-01-31T09:00:00', 'time zone'],
  ['2025-02-30T09:00:00Z', 'stream ID'],
  ['yesterday', 'stream ID'],
  ['', 'stream ID'],
  [`1-${LAST + 1n}`, 'stream ID'],
  [new Date(NaN), 'stream ID'],
  [1.5, 'stream ID'],
  [null, 'stream ID'],
])('refuses the bound %p', (bound, hint) => {
  const refusal = { code: 'INVALID_RANGE', message: expect.stringContaining(hint) };
  expect(() => parseRange(bound)).toThrow(expect.objectContaining(refusal));
});
