import { inspect, types } from 'node:util';

const MAX_MESSAGE_LENGTH = 2_000;
const MAX_STACK_LENGTH = 8_000;

/** A thrown value in a form that is safe to store and to log. */
export interface Failure {
  message: string;
  stack?: string;
}

/** Describes anything that user code can throw. An error's other properties often hold payloads, so they are left out. */
export function describeFailure(thrown: unknown, edit = (text: string) => text): Failure {
  // Redis's JSON decoder refuses half a surrogate pair, which slicing can leave.
  const clip = (text: string, length: number) => edit(text).slice(0, length).toWellFormed();
  try {
    if (types.isNativeError(thrown) || thrown instanceof Error) {
      const message = clip(thrown.message || firstReason(thrown) || thrown.name, MAX_MESSAGE_LENGTH);
      return thrown.stack ? { message, stack: clip(thrown.stack, MAX_STACK_LENGTH) } : { message };
    }
    return { message: clip(describeValue(thrown), MAX_MESSAGE_LENGTH) };
  } catch {
    return { message: 'A value was thrown that cannot be read' };
  }
}

// Node fails a connection to a name with several addresses, such as localhost, with an AggregateError that has no message.
function firstReason({ errors }: Error & { errors?: (Partial<Error> | undefined)[] }): string | undefined {
  return errors?.[0]?.message;
}

function describeValue(thrown: unknown): string {
  if (typeof thrown === 'string' && thrown !== '') return thrown;
  if (typeof thrown !== 'object' || thrown === null) return `${inspect(thrown)} was thrown instead of an Error`;
  if ('message' in thrown && typeof thrown.message === 'string') return thrown.message;
  return `An object with the properties [${Object.keys(thrown).join(', ')}] was thrown instead of an Error`;
}
