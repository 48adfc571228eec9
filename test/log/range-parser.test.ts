import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { RangeParser } from '../../libs/streambus/src/redis/log/range-parser.js';

// The last three look alike as bytes and as characters.
const text = fc
  .oneof(
    fc.constantFrom('', 'type', 'data', '\r\n', '*2\r\n$1', 'x'.repeat(60), 'é', 'Ã©', 'Ã¨'),
    fc.string({ unit: 'grapheme' }),
  )
  .map((value) => Buffer.from(value));
const field = fc.oneof(text, fc.uint8Array({ maxLength: 3 }).map(Buffer.from));
const reply = fc.array(fc.record({ id: fc.nat().map((ms) => `${ms}-0`), fields: fc.array(field, { maxLength: 12 }) }), {
  maxLength: 12,
});

function encoded(value): Buffer {
  if (Array.isArray(value)) return Buffer.concat([Buffer.from(`*${value.length}\r\n`), ...value.map(encoded)]);
  return Buffer.concat([Buffer.from(`$${value.length}\r\n`), Buffer.from(value), Buffer.from('\r\n')]);
}

it('gives each reply with its last byte, wherever the network cuts, and ends at an error', () => {
  fc.assert(
    fc.property(
      fc.array(reply, { minLength: 1, maxLength: 3 }),
      fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 }),
      (replies, cuts) => {
        const wire = replies.map((entries) => encoded(entries.map(({ id, fields }) => [id, fields])));
        const ends = wire.map((_, place) => Buffer.concat(wire.slice(0, place + 1)).length);
        const bytes = Buffer.concat([...wire, Buffer.from('-ERR no\r\n')]);
        const parsed = [];
        const parser = new RangeParser((entries) => parsed.push(entries));
        let [at, other] = [0, undefined];
        for (let n = 0; !other; n++) {
          other = parser.write(bytes.subarray(at, (at += cuts[n % cuts.length])));
          expect(parsed.length).toBe(ends.filter((end) => end <= at).length);
        }
        expect(Buffer.concat([other, bytes.subarray(at)]).toString()).toBe('-ERR no\r\n');
        expect(parsed).toEqual(
          replies.map((entries) => entries.map(({ id, fields }) => ({ id, fields: fields.map(String) }))),
        );
      },
    ),
    { seed: 1, numRuns: 300 },
  );
});

it.each([
  ['Ã©', 'é'],
  ['é', 'Ã©'],
])('does not take the bytes after %s for a repeat of it', (...values) => {
  const parsed = [];
  const wire = encoded(values.map((value) => ['1-0', [Buffer.from(value)]]));
  new RangeParser((entries) => parsed.push(...entries.flatMap(({ fields }) => fields))).write(wire);
  expect(parsed).toEqual(values);
});
