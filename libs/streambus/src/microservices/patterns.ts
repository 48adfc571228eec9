import { configError, quote } from '../core/errors.js';
import {
  byEveryName,
  definitionsOfTopic,
  type EventDefinition,
  topicsOfType,
  TYPE_PATTERN,
  uncheckedDefinition,
} from '../core/events/event-type.js';
import { isPayload, type Payload } from '../core/events/shape.js';
import { parseOptions, topicName } from '../core/options.js';
import type { StreamBusClientOptions } from './options.js';

const DEFAULT_TOPIC = 'events';
/** The property that wraps data which is not an object, since a payload must be one. */
const VALUE = '$value';
/** Redis's `*`, `?` and `[ab]`. */
const GLOB = /[*?]|\[.+\]/s;
/** A whole segment that is NATS's `>`, or MQTT's `+` or `#`. RabbitMQ has `#` between dots. */
const WILDCARD_SEGMENT = /(^|[./])[>+#]($|[./])/;

/** Fails with `INVALID_CONFIG` for a pattern that would match many names on another transport, and here would get nothing. */
export function refuseWildcard(pattern: unknown, subject: string): void {
  const isWildcard =
    typeof pattern === 'string'
      ? (GLOB.test(pattern) || WILDCARD_SEGMENT.test(pattern)) && topicsOfType(typeOf(pattern)).length === 0
      : pattern instanceof RegExp;
  if (!isWildcard) return;
  throw configError(
    'bad-wiring',
    `${subject} matches whole names only, so the wildcard in @EventPattern(${quote(String(pattern))}) would get no events. List the names, as in @EventPattern(['order.placed', 'order.paid']). If it is meant literally, declare an @EventType class of that name.`,
  );
}

function typeOf(pattern: string): string {
  return pattern.replaceAll(/[\s\p{C}]/gu, (character) => encodeURIComponent(character.toWellFormed()));
}

/** The event type that a pattern stands for: its loaded class, or else one without rules. Fails with `INVALID_CONFIG`. */
export function definitionOfPattern(pattern: string, { topic: given }: StreamBusClientOptions): EventDefinition {
  const type = typeOf(pattern);
  const subject = `Pattern ${quote(pattern)}`;
  if (!TYPE_PATTERN.test(type)) throw configError('bad-option', `${subject} must have 1 to 200 characters.`);
  const [ofClass = DEFAULT_TOPIC, ...others] = topicsOfType(type);
  if (given === undefined && others.length > 0)
    throw configError(
      'bad-option',
      `${subject} has classes on several topics. Say which is meant in the option "topic".`,
    );
  const topic = parseOptions(
    topicName,
    typeof given === 'function' ? given(pattern) : (given ?? ofClass),
    `The topic of ${subject}`,
  );
  return byEveryName(definitionsOfTopic(topic).values()).get(type) ?? uncheckedDefinition(topic, type);
}

/** Data as Nest's own transports would deliver it: what JSON makes of it. */
export function toPayload(data: unknown): Payload {
  const plain: unknown = JSON.parse(JSON.stringify(data) ?? 'null');
  return isPayload(plain) && !Object.hasOwn(plain, VALUE) ? plain : { [VALUE]: plain };
}

export function dataOf(event: object): unknown {
  return Object.hasOwn(event, VALUE) ? (event as Payload)[VALUE] : event;
}
