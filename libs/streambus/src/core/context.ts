import { z } from 'zod';
import { configError } from './errors.js';
import type { EventMeta } from './events/entry.js';
import { SEALED } from './events/personal-fields.js';
import { isPayload } from './events/shape.js';
import { OCCURRED_AT } from './events/time.js';

/** Carries something of the application's, such as a tenant, from a publisher to the handlers of its events. */
export interface ContextOptions {
  /** Called for everything that is published, scheduled or appended. What it gives is added to the meta, below a `meta` option. */
  capture(): EventMeta | undefined;
  /** Wraps each run of a handler, a saga's step or a broadcast listener. It must call `next`, and return what that does. */
  run(meta: EventMeta, next: () => Promise<void>): unknown;
}

const OF_THE_BUS = new Set([
  'businessId',
  'correlationId',
  'causationId',
  'traceparent',
  'tracestate',
  'schema',
  OCCURRED_AT,
  SEALED,
]);

export const contextSchema = z
  .custom<ContextOptions>(
    (value) => ['capture', 'run'].every((method) => typeof Reflect.get(Object(value) as object, method) === 'function'),
    {
      error: 'expected { capture, run }',
    },
  )
  .optional();

export function withContext(meta: EventMeta | undefined, context: ContextOptions | undefined): EventMeta | undefined {
  const captured = context?.capture();
  if (captured == null || (meta !== undefined && !isPayload(meta))) return meta;
  if (isPayload(captured) && !('then' in captured)) return { ...captured, ...meta };
  throw configError('bad-option', '"context.capture" must return an object or nothing, and cannot be asynchronous.');
}

/** Settles as `work` does, whatever `run` makes of that. */
export async function inContext(
  context: ContextOptions | undefined,
  meta: EventMeta,
  work: () => Promise<void>,
): Promise<void> {
  if (!context) return work();
  let working: Promise<void> | undefined;
  try {
    await context.run(meta, () => {
      working ??= work();
      working.catch(() => {});
      return working;
    });
  } finally {
    await working;
  }
  if (!working)
    throw configError('bad-option', '"context.run" has returned without calling "next", so the handler did not run.');
}

/** Equal for events that differ only in what the bus itself puts into the meta. */
export function contextOf(meta: EventMeta): string {
  return JSON.stringify(Object.entries(meta).filter(([name]) => !OF_THE_BUS.has(name)));
}
