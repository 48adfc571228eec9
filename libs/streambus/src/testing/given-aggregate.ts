import assert from 'node:assert/strict';
import { type AggregateClass, aggregateOf } from '../core/event-store/aggregate.js';
import type { Decide } from '../core/event-store/event-store.js';
import { encodeEvent } from '../core/events/encode.js';
import type { EncodedEvent } from '../core/events/entry.js';
import { plainData } from '../core/events/personal-fields.js';
import { silentLogger } from '../core/reporting/silent-logger.js';
import { eventStoreOn, Recording } from './recording.js';

/** Each check runs the scenario anew, and rejects with an `AssertionError` or with the scenario's own failure. */
export interface AggregateOutcome<State> {
  /** The command stored exactly these events, in this order. */
  thenEvents(events: readonly object[]): Promise<void>;
  /** The command failed, with an error that matches as in `assert.rejects`: a class, a pattern or its properties. */
  thenThrows(error: assert.AssertPredicate): Promise<void>;
  /** The state after the command has these properties. */
  thenState(state: Partial<State>): Promise<void>;
}

/** An aggregate with its history. */
export interface AggregateScenario<State> extends Pick<AggregateOutcome<State>, 'thenState'> {
  /** The command, as `EventStore.execute` takes it. */
  when(decide: Decide<State>): AggregateOutcome<State>;
}

/** Begins a given/when/then test of one key, through the real event store and codec, without Redis or Nest. */
export function givenAggregate<State extends object>(
  aggregate: AggregateClass<State>,
  key: string | number,
  history: readonly object[] = [],
): AggregateScenario<State> {
  async function arrange() {
    const recording = new Recording();
    const store = eventStoreOn(recording, silentLogger);
    await store.append(aggregateOf(aggregate).topic, key, history);
    // A faulty history must not pass for the failure that `thenThrows` expects.
    await store.load(aggregate, key);
    return { recording, store };
  }

  const when = (decide: Decide<State>): AggregateOutcome<State> => ({
    async thenEvents(events) {
      const { recording, store } = await arrange();
      await store.execute(aggregate, key, decide);
      assert.deepEqual(
        recording.entries.slice(history.length).map(({ encoded }) => comparable(encoded)),
        Array.from(events, (event) => comparable(encodeEvent(event))),
      );
    },
    async thenThrows(error) {
      const { store } = await arrange();
      await assert.rejects(store.execute(aggregate, key, decide), error);
    },
    async thenState(expected) {
      const { store } = await arrange();
      await store.execute(aggregate, key, decide);
      const { state } = await store.load(aggregate, key);
      assertHas(state, expected);
    },
  });
  return { when, thenState: (state) => when(() => []).thenState(state) };
}

export function comparable(event: EncodedEvent): object {
  return { type: event.type, data: JSON.parse(plainData(event)) as unknown };
}

export function assertHas(state: object, expected: object): void {
  const stated = Object.keys(expected).map((name) => [name, Reflect.get(state, name) as unknown]);
  assert.deepEqual(Object.fromEntries(stated), { ...expected });
}
