import { isDeepStrictEqual, types } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { StreamBusError } from '../errors.js';
import type { Path } from './entry.js';
import { toJson, type Written } from './json-safety.js';
import { ownValue, swapValues } from './personal-fields.js';
import { isPayload, type Payload, type Shape, toDates } from './shape.js';
import { invalidEvent } from './validation.js';

/** Matches the "received ..." ending that schema libraries add. It is cut off to keep payloads out of errors. */
const FOUND = /[,;:]?\s*\(?\b(but )?(received|was)\b.*$/is;

/** By schema, then by the paths that the schema filled in: whether it fills in the same values each time. */
const steadiness = new WeakMap<StandardSchemaV1, Map<string, boolean>>();

/** The schema's output, ready to store. Fails with `INVALID_EVENT` if a second run of the schema would change it. */
export function storedOutput(schema: StandardSchemaV1, given: Written, shape: Shape, type: string): Written {
  const write = (output: Payload) => toJson(output, shape, `The output of the "validate" schema of ${type}`, true);
  const stored = write(outputOf(schema, JSON.parse(given.json) as Payload, type));
  if (stored.sorted === given.sorted) return stored;
  const remedy =
    'Its "validate" schema must accept its own output and leave it unchanged. Convert values before you publish.';
  if (write(outputOf(schema, JSON.parse(stored.json) as Payload, type, remedy)).sorted === stored.sorted) return stored;
  throw new StreamBusError('INVALID_EVENT', `This ${type} event would change each time that it is read. ${remedy}`);
}

/** Like `outputOf`, but also fails if the schema fills in a default that differs on each read, such as a random ID. */
export function steadyOutput(
  schema: StandardSchemaV1,
  payload: Payload,
  type: string,
  remedy: string,
  lacksValues: boolean,
): Payload {
  const output = outputOf(schema, payload, type, remedy, lacksValues);
  const added = [...new Set(addedPaths(payload, output, ''))].join(', ');
  if (added === '') return output;
  const known = steadiness.get(schema) ?? new Map<string, boolean>();
  steadiness.set(schema, known);
  if (!known.has(added)) {
    if (known.size > 1_000) known.clear();
    // Long enough for a default that reads the clock to give another time.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    known.set(added, isDeepStrictEqual(output, outputOf(schema, payload, type, remedy, lacksValues)));
  }
  if (known.get(added)) return output;
  throw new StreamBusError(
    'INVALID_EVENT',
    `This ${type} event lacks ${added}, and its "validate" schema would fill in another value at each read. Make that default a constant, or raise "schema" and derive the value in an "upcast".`,
  );
}

function addedPaths(given: unknown, output: unknown, path: string): string[] {
  if (given === undefined) return output === undefined ? [] : [path];
  if (typeof output !== 'object' || output === null || output === given) return [];
  return Object.entries(output).flatMap(([name, value]) =>
    addedPaths(ownValue(given, name), value, Array.isArray(output) ? `${path}[]` : path ? `${path}.${name}` : name),
  );
}

/**
 * Runs a schema on a payload. ISO text becomes a Date where the schema refuses text. Fails with `INVALID_EVENT`; with
 * `lacksValues`, as after an erasure, missing values are tolerated.
 */
export function outputOf(
  schema: StandardSchemaV1,
  payload: Payload,
  type: string,
  remedy = 'Correct the payload.',
  lacksValues = false,
): Payload {
  const validate = () => {
    const result = schema['~standard'].validate(payload);
    if (!types.isPromise(result)) return result;
    result.catch(() => {});
    throw new StreamBusError(
      'INVALID_EVENT',
      `The "validate" schema of ${type} is asynchronous, or threw. Use one that only checks the payload.`,
    );
  };
  let result = validate();
  while (result.issues?.map((issue) => reviveDate(payload, pathOf(issue))).includes(true)) result = validate();
  if (!result.issues && isPayload(result.value)) return result.value;
  if (lacksValues && result.issues?.every((issue) => pathOf(issue).reduce(ownValue, payload) == null)) return payload;
  const faults = result.issues?.map((issue) => faultOf(issue, payload)) ?? [
    { path: '.', message: "the schema's output must be an object" },
  ];
  throw invalidEvent(type, faults, remedy);
}

function pathOf({ path = [] }: StandardSchemaV1.Issue): Path {
  return Array.from(path, (step) => (typeof step === 'object' ? step.key : step) as string | number);
}

function reviveDate(payload: Payload, path: Path): boolean {
  const value = path.reduce(ownValue, payload);
  const date = typeof value === 'string' && toDates(value);
  return types.isDate(date) && swapValues(payload, [path], () => date).length > 0;
}

function faultOf(issue: StandardSchemaV1.Issue, payload: Payload): { path: string; message: string } {
  const path = pathOf(issue);
  const value = path.reduce(ownValue, payload);
  const message = issue.message.replace(FOUND, '');
  return {
    path: path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('') || '.',
    message: typeof value === 'string' && value.length > 3 ? message.replaceAll(value, 'the value') : message,
  };
}
