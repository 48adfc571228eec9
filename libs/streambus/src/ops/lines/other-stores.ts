import type { Payload } from '../../core/events/shape.js';
import { assertUnrounded, badLine, parseLineText } from './line.js';

/** Converts a CloudEvent, or a database row with numbers or JSON written as text, to a line. */
export function fromOtherStore(given: Payload): Payload {
  const line = 'specversion' in given ? fromCloudEvent(given) : { ...given };
  if (typeof line.version === 'string' && /^\d{1,15}$/.test(line.version)) line.version = Number(line.version);
  for (const field of ['data', 'meta']) line[field] &&= objectIn(line[field]);
  for (const field of ['occurredAt', 'recordedAt'])
    if (typeof line[field] === 'string' && /^\d{1,15}$/.test(line[field])) line[field] = Number(line[field]);
  return line;
}

/** Its other attributes are kept in `meta.cloudEvent`. */
function fromCloudEvent({ type, data, time, topic, partitionkey, ...attributes }: Payload): Payload {
  if ('data_base64' in attributes) throw badLine('It has "data_base64". Decode that into a JSON object, as "data".');
  const { id, source } = attributes;
  return { type, data, topic, id, source, key: partitionkey, occurredAt: time, meta: { cloudEvent: attributes } };
}

function objectIn(value: unknown): unknown {
  if (typeof value !== 'string' || !value.trimStart().startsWith('{')) return value;
  const parsed = parseLineText(value);
  assertUnrounded(value);
  return parsed;
}
