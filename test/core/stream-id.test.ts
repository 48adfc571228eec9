import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import {
  compareIds,
  MAX_ID,
  nextId,
  parseId,
  previousId,
  ZERO_ID,
} from '../../libs/streambus/src/core/log/stream-id.js';
import { parseEventRef, partitionOf } from '../../libs/streambus/src/core/topic.js';

const MAX = 2n ** 64n - 1n;
const part = fc.oneof(
  fc.bigInt(0n, 12n),
  fc.bigInt(0n, MAX),
  fc.constantFrom(MAX, MAX - 1n, 2n ** 53n, 2n ** 53n + 1n),
);
const id = fc.tuple(part, part).map(([ms, seq]) => ({ text: `${ms}-${seq}`, number: (ms << 64n) + seq }));
const textOf = (number: bigint) => `${number >> 64n}-${number & MAX}`;
const runs = { seed: 1, numRuns: 2000 };

it('orders IDs as 128-bit numbers', () => {
  fc.assert(
    fc.property(id, id, (a, b) => Math.sign(compareIds(a.text, b.text)) === Math.sign(Number(a.number - b.number))),
    runs,
  );
});

it('steps to the neighbouring ID, and stays at either end', () => {
  fc.assert(
    fc.property(id, ({ text, number }) => {
      expect(nextId(text)).toBe(text === MAX_ID ? text : textOf(number + 1n));
      expect(previousId(text)).toBe(text === ZERO_ID ? text : textOf(number - 1n));
      expect(parseId(text)).toBe(text);
    }),
    runs,
  );
});

it('reads a bare time as its first or last ID, and nothing that is no ID', () => {
  expect([parseId('5'), parseId('5', 'last'), parseId('05-01')]).toEqual(['5-0', `5-${MAX}`, '5-1']);
  for (const text of ['', '-', '5-', '-5', '5-1-1', '1e3', ' 5', `${MAX + 1n}-0`])
    expect(parseId(text)).toBeUndefined();
});

it('reads an ID with its topic and partition', () => {
  expect(parseEventRef('orders:3/5-1')).toEqual({ topic: 'orders', partition: 3, id: '5-1' });
  expect(parseEventRef('5-1')).toEqual({ id: '5-1' });
  expect(parseEventRef('orders/')).toBeUndefined();
});

it("partitions by Redis Cluster's CRC16", () => {
  expect(partitionOf('123456789', 65_536)).toBe(0x31c3);
});
