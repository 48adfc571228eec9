import { z } from 'zod';
import { configError } from './errors.js';
import type { EventMeta } from './events/entry.js';
import { SEALED } from './events/personal-fields.js';
import { isPayload } from './events/shape.js';
import { OCCURRED_AT } from './events/time.js';

/** Carries application context, such as a tenant ID, from a publisher to the handlers of its events. */
export interface ContextOptions {
  /** Called on every publish, schedule and append. The result is added to the meta; a `meta` option overrides it. */
  capture(): EventMeta | undefined;
  /** Wraps each run of a handler, saga step or broadcast listener. It must call `next` and return the result. */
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

/** Runs `work` inside `context.run`. If `work` fails, this rejects even when `run` swallows the error. */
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

/** The application's own meta fields as text, for comparing events. Fields that the bus sets are left out. */
export function contextOf(meta: EventMeta): string {
  return JSON.stringify(Object.entries(meta).filter(([name]) => !OF_THE_BUS.has(name)));
}
