import { types } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { StreamBusError } from '../errors.js';
import type { Path } from './entry.js';
import { ownValue, swapValues } from './personal-fields.js';
import { isPayload, type Payload, toDates } from './shape.js';
import { invalidEvent } from './validation.js';

/** Libraries end a message with the value that they found, and payloads stay out of errors. */
const FOUND = /[,;:]?\s*\(?\b(but )?(received|was)\b.*$/is;

/** What a schema makes of a payload. Text becomes a Date where the schema takes no text. Fails with `INVALID_EVENT`. */
export function outputOf(
  schema: StandardSchemaV1,
  payload: Payload,
  type: string,
  remedy = 'Correct the payload.',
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
