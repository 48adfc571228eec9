import type { HandlerContext } from '../core/consuming/handler-context.js';
import { Run } from '../core/consuming/run.js';
import { encodeEvent } from '../core/events/encode.js';
import { readEnvelope } from '../core/events/envelope.js';
import { definitionOfEvent } from '../core/events/event-type.js';
import { assertKnownOptions } from '../core/options.js';
import { silentLogger } from '../core/reporting/silent-logger.js';
import { toFields } from './recording.js';

/** The options of `handlerContext`: any field of the context, and the values from which the defaults are derived. */
export interface HandlerContextOptions<Tx = unknown> extends Partial<HandlerContext<Tx>> {
  /** The event from which the topic, type, key, business ID and meta are taken. */
  event?: object;
  /** `namespace` and `group` go into `idempotencyKey`. Both default to `'test'`. */
  namespace?: string;
  group?: string;
}

const FIELDS = [
  'event',
  'namespace',
  'group',
  'id',
  'topic',
  'partition',
  'type',
  'key',
  'version',
  'businessId',
  'meta',
  'recordedAt',
  'occurredAt',
  'attempt',
  'idempotencyKey',
  'signal',
  'logger',
  'tx',
  'nack',
  'backOff',
] as const;

/**
 * A real context for calling a handler directly, on the first attempt unless stated. Its `nack` throws an error that has
 * the `mode`. Fails with `INVALID_EVENT` for an `event` that could not be published.
 */
export function handlerContext<Tx = unknown>(options: HandlerContextOptions<Tx> = {}): HandlerContext<Tx> {
  const { event, namespace = 'test', group = 'test', logger = silentLogger, ...stated } = options;
  assertKnownOptions(options, FIELDS, 'handlerContext');
  const encoded = event && encodeEvent(event, { businessId: stated.businessId });
  const { topic = 'test', type: storedType, key, businessId } = encoded ?? {};
  const type = event ? definitionOfEvent(event).type : 'test';
  const meta = encoded ? readEnvelope(toFields(encoded), {}).meta : {};
  const origin = { namespace, group, topic, partition: 0, stream: topic, logger };
  const version = key === undefined ? undefined : 1;
  const run = new Run(origin, `${Date.now()}-0`, { type, storedType, key, version, businessId, meta }, 1);
  for (const [field, value] of Object.entries(stated)) {
    // Some fields are getters, which assignment cannot replace.
    if (value !== undefined) Object.defineProperty(run, field, { value, enumerable: true });
  }
  return run as HandlerContext as HandlerContext<Tx>;
}
