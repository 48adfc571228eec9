import 'reflect-metadata';
import { expect, it } from '@jest/globals';
import { Type } from 'class-transformer';
import {
  IsArray,
  IsEnum,
  IsInt,
  IsNotEmpty,
  IsNumber,
  IsOptional,
  IsString,
  Matches,
  Min,
  ValidateBy,
  ValidateNested,
} from 'class-validator';
import { EventType, Personal } from 'nestjs-streambus';
import * as v from 'valibot';
import { z } from 'zod';
import { differences } from '../../libs/streambus/src/core/catalog/compare.js';
import { shapeOfType } from '../../libs/streambus/src/core/catalog/type-shape.js';
import { definitionOf } from '../../libs/streambus/src/core/events/event-type.js';

type Rules = Record<string, PropertyDecorator[]>;

function classOf(rules: Rules) {
  class Made {}
  for (const [property, decorators] of Object.entries(rules))
    for (const one of decorators) one(Made.prototype, property);
  return Made;
}

/** From class-validator's rules, or a Standard Schema. */
function shape(given: any, side: 'input' | 'output') {
  const isSchema = '~standard' in given;
  const made = classOf(isSchema ? {} : given);
  EventType('made', { topic: 'things', subject: 'id', ...(isSchema && { validate: given }) })(made);
  return shapeOfType(definitionOf(made), side);
}

const lines = (rules: Rules) => {
  const line = classOf(rules);
  return { lines: [IsArray(), ValidateNested(), Type(() => line)] };
};
const custom = () => ValidateBy({ name: 'isIban', validator: { validate: () => true } });
enum Small {
  A,
  B,
}
enum Large {
  A,
  B,
  C,
}

it.each<[string, any, any, string[]]>([
  ['a whole number for any number', { n: [IsInt()] }, { n: [IsNumber()] }, []],
  ['a fraction for a whole number', { n: [IsNumber()] }, { n: [IsInt()] }, ['breaks n']],
  [
    'the same rules in another order',
    { n: [IsInt(), Min(1), IsNotEmpty()] },
    { n: [Min(1), IsNotEmpty(), IsInt()] },
    [],
  ],
  ['a bound that only the reader has', { n: [IsInt()] }, { n: [IsInt(), Min(1)] }, ['unknown n']],
  ['a wider bound', { n: [IsInt(), Min(0)] }, { n: [IsInt(), Min(1)] }, ['breaks n']],
  ['a narrower bound', { n: [IsInt(), Min(2)] }, z.object({ n: z.int().min(1) }), []],
  ["a pattern's flag", { a: [Matches(/^a/i)] }, { a: [Matches(/^a/)] }, ['unknown a']],
  [
    "a rule's option",
    { n: [IsNumber({ maxDecimalPlaces: 4 })] },
    { n: [IsNumber({ maxDecimalPlaces: 2 })] },
    ['unknown n'],
  ],
  [
    'the null of an optional field',
    { a: [IsOptional(), IsString()] },
    z.object({ a: z.string().optional() }),
    ['unknown a'],
  ],
  ['a rule that only the reader has', { a: [IsString()] }, { a: [IsString(), custom()] }, ['unknown a']],
  ['a rule that both have', { a: [IsString(), custom()] }, { a: [IsString(), custom()] }, []],
  ['a new value of an enum', { a: [IsEnum(Large)] }, { a: [IsEnum(Small)] }, ['breaks a']],
  ['fewer values of an enum', { a: [IsEnum(Small)] }, { a: [IsEnum(Large)] }, []],
  [
    'a field in a list',
    lines({ sku: [IsInt()] }),
    lines({ sku: [IsString()], n: [IsInt()], note: [IsOptional(), IsString()] }),
    ['breaks lines[].sku', 'breaks lines[].n'],
  ],
  ['a missing list, once', { a: [IsInt()] }, lines({ sku: [IsString()] }), ['breaks lines']],
  ['a list without rules', { lines: [IsArray()] }, lines({ sku: [IsString()] }), ['unknown lines[]']],
  ['a class without rules', {}, { a: [IsString()] }, ['unknown']],
  ['a schema without a JSON Schema', { a: [IsString()] }, v.object({ a: v.string() }), ['unknown']],
  ['zod for a class', z.object({ a: z.string(), n: z.number() }), { a: [IsString()], n: [IsInt()] }, ['breaks n']],
  ['a default of the publisher', z.object({ a: z.string().default('') }), z.object({ a: z.string() }), []],
  ['a default of the reader', z.object({ b: z.string() }), z.object({ a: z.string().default('') }), []],
  ['a null', z.object({ a: z.string().nullable() }), z.object({ a: z.string() }), ['breaks a']],
  [
    'a new field for a strict reader',
    z.object({ a: z.string(), b: z.string() }),
    z.strictObject({ a: z.string() }),
    ['breaks b'],
  ],
  ['a personal field that the reader counts on', { a: [IsString(), Personal()] }, { a: [IsString()] }, ['breaks a']],
  ['one that it marks too', { a: [IsString(), Personal()] }, { a: [IsString(), Personal()] }, []],
  ['one that it does not read', { a: [IsString(), Personal()], b: [IsInt()] }, { b: [IsInt()] }, []],
])('judges %s', (_, published, read, expected) => {
  const found = differences(shape(published, 'output'), shape(read, 'input'), 'keys');
  expect(found.map(({ breaks, field = '' }) => `${breaks ? 'breaks' : 'unknown'} ${field}`.trim())).toEqual(expected);
});
