import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { stringify as stableStringify } from 'safe-stable-stringify';
import { toJson } from '../../libs/streambus/src/core/events/json-safety.js';
import { shapeOf } from '../../libs/streambus/src/core/events/shape.js';

const text = fc.oneof(
  fc.constantFrom(
    'a',
    'b',
    'B',
    '1',
    '10',
    '2',
    '',
    '__proto__',
    'constructor',
    '"',
    '\\',
    '\0\n\x7f',
    '\ud800',
    '\u2028',
  ),
  fc.string({ unit: 'binary', maxLength: 4 }),
);
const { object } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(
      text,
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      fc.constantFrom(null, true, false, -0, 1e21),
      fc.date({ noInvalidDate: true }),
    ),
    fc.array(tie('value'), { maxLength: 3 }),
    tie('object'),
  ),
  object: fc
    .array(fc.tuple(text, fc.option(tie('value'), { nil: undefined })), { maxLength: 5 })
    .map(Object.fromEntries),
}));

// The sorted text is what a stored digest was made of, so it must never change.
it('writes what JSON.stringify, JSON.parse and safe-stable-stringify would', () => {
  const shape = shapeOf(class Payload {});
  fc.assert(
    fc.property(object, (value) => {
      const json = JSON.stringify(value);
      for (const written of [toJson(value, shape, 'It', true), toJson(value, shape, 'It', true)]) {
        expect([written.json, written.sorted]).toEqual([json, stableStringify(JSON.parse(json))]);
        expect(written.copy).toEqual(JSON.parse(json));
        expect(JSON.stringify(written.copy)).toBe(json);
      }
    }),
    { seed: 1, numRuns: 2_000 },
  );
});

it('reads a getter once, so that what is checked is what is stored', () => {
  let reads = 0;
  const value = Object.defineProperty({}, 'n', { enumerable: true, get: () => ++reads });
  expect(toJson(value, undefined, 'It')).toMatchObject({ json: '{"n":1}', copy: { n: 1 } });
});
