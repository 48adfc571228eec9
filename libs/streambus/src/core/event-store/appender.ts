import { quote, StreamBusError } from '../errors.js';
import { appendMark, MAX_APPEND_EVENTS } from '../events/append-mark.js';
import { encodeEvent } from '../events/encode.js';
import type { EncodedEvent } from '../events/entry.js';
import { writing } from '../publishing/command.js';
import type { EventPublisher, PublishOptions } from '../publishing/event-publisher.js';
import type { AppendConditions, EventSink } from '../publishing/ports.js';
import type { Receipt } from '../publishing/receipt.js';
import { Unchecked } from '../publishing/refusal.js';
import { assertNoForeign } from './history.js';
import type { ForeignEntries } from './ports.js';

export interface AppenderParts {
  publisher: EventPublisher;
  sink: EventSink;
  foreign: ForeignEntries;
}

/** Where an append's events may go, and what is stored beside them. */
export interface AppendTarget {
  topic: string;
  keys: readonly string[];
  options: Pick<PublishOptions, 'meta' | 'occurredAt'>;
}

export interface Appended {
  events: EncodedEvent[];
  receipts: Receipt[];
}

/** Stores events as one append, all or none. Their keys are added to `written` even if storing then fails. */
export async function appendTo(
  { publisher, sink, foreign }: AppenderParts,
  target: AppendTarget,
  events: readonly object[],
  conditions: AppendConditions,
  written?: Set<string>,
): Promise<Appended> {
  if (!Array.isArray(events)) throw new StreamBusError('INVALID_EVENT', 'The event store takes an array of events.');
  if (events.length > MAX_APPEND_EVENTS) {
    throw new StreamBusError(
      'EVENT_TOO_LARGE',
      `One append takes at most ${MAX_APPEND_EVENTS} events. Nothing was stored; split it.`,
    );
  }
  const { topic, keys, options } = target;
  let place = 0;
  const encode: typeof encodeEvent = (event, given) =>
    encodeEvent(event, { ...given, append: appendMark(++place, events.length, conditions.command?.id) });
  const { meta, occurredAt } = options;
  const key = keys.length === 1 ? keys[0] : undefined;
  return publisher.publish(events, { meta, occurredAt, key, encode }, async (encoded) => {
    for (const event of encoded) {
      assertBelongs(event, target);
      written?.add(event.key!);
    }
    const stated = { ...conditions, command: conditions.command && writing(conditions.command, encoded) };
    const receipts = await sink.append(encoded, stated).catch(async (error: unknown) => {
      if (!(error instanceof Unchecked)) throw error;
      for (const each of keys) await assertNoForeign(foreign, topic, each);
      return sink.append(encoded, { ...stated, unchecked: false });
    });
    return { events: encoded, receipts };
  });
}

function assertBelongs({ type, topic: own, key }: EncodedEvent, { topic, keys }: AppendTarget): void {
  if (own === topic && key !== undefined && keys.includes(key)) return;
  const [fault, remedy] =
    own !== topic
      ? [`belongs to topic "${own}", not ${quote(topic)}`, 'append it there']
      : key === undefined
        ? ['has no key, and the call has several', 'give its @EventType a "key"']
        : [`is for key ${quote(key)}, which was not loaded`, 'add that key to the call'];
  throw new StreamBusError('INVALID_EVENT', `A ${type} event ${fault}. Nothing was stored; ${remedy}.`);
}
