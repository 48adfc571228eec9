import assert from 'node:assert/strict';
import type { AggregateClass } from '../core/event-store/aggregate.js';
import type { Decide, DecideAll, StatesOf, TransactKeys } from '../core/event-store/event-store.js';
import { encodeEvent } from '../core/events/encode.js';
import type { EncodedEvent } from '../core/events/entry.js';
import { payloadOf, readEnvelope } from '../core/events/envelope.js';
import { checkWiring } from '../nest/discovery/wiring.js';
import { eventStoreOn, Recording } from './recording.js';

/**
 * The checks of a command. Each runs the scenario from scratch, and rejects with an `AssertionError` or with the
 * scenario's own failure.
 */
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

/** As `AggregateOutcome`, for several keys. */
export interface AggregatesOutcome<Keys extends TransactKeys> extends Omit<AggregateOutcome<object>, 'thenState'> {
  /** The states after the command have these properties, by name. */
  thenStates(states: { [Name in keyof Keys]?: Partial<StatesOf<Keys>[Name]> }): Promise<void>;
}

/** Several keys with their history. */
export interface AggregatesScenario<Keys extends TransactKeys> extends Pick<AggregatesOutcome<Keys>, 'thenStates'> {
  /** The command, as `EventStore.transact` takes it. */
  when(decide: DecideAll<Keys>): AggregatesOutcome<Keys>;
}

/** Begins a given/when/then test of one key, through the real event store and codec, without Redis or Nest. */
export function givenAggregate<State extends object>(
  aggregate: AggregateClass<State>,
  key: string | number,
  history: readonly object[] = [],
): AggregateScenario<State> {
  const scenario = givenAggregates({ one: [aggregate, key] }, history);
  const when = (decide: Decide<State>): AggregateOutcome<State> => {
    const outcome = scenario.when((states, versions) => decide(states.one, versions.one));
    return {
      thenEvents: (events) => outcome.thenEvents(events),
      thenThrows: (error) => outcome.thenThrows(error),
      thenState: (one) => outcome.thenStates({ one }),
    };
  };
  return { when, thenState: (state) => when(() => []).thenState(state) };
}

/** As `givenAggregate`, for the keys of a `transact`. Each event of the history goes to its own key. */
export function givenAggregates<const Keys extends TransactKeys>(
  keys: Keys,
  history: readonly object[] = [],
): AggregatesScenario<Keys> {
  async function arrange() {
    checkWiring([]);
    const recording = new Recording();
    const store = eventStoreOn(recording);
    await store.transact(keys, () => history);
    // A faulty history must not pass for the failure that `thenThrows` expects.
    await store.transact(keys, () => []);
    return { recording, store };
  }

  const when = (decide: DecideAll<Keys>): AggregatesOutcome<Keys> => ({
    async thenEvents(events) {
      const { recording, store } = await arrange();
      await store.transact(keys, decide);
      assert.deepEqual(
        recording.entries.slice(history.length).map(({ encoded }) => comparable(recording, encoded)),
        Array.from(events, (event) => comparable(recording, encodeEvent(event))),
      );
    },
    async thenThrows(error) {
      const { store } = await arrange();
      await assert.rejects(store.transact(keys, decide), error);
    },
    async thenStates(expected) {
      const { store } = await arrange();
      await store.transact(keys, decide);
      for (const [name, properties] of Object.entries(expected)) {
        assert(Object.hasOwn(keys, name), `No key is named "${name}".`);
        assertHas((await store.load(...keys[name]!)).state, properties as object);
      }
    },
  });
  return { when, thenStates: (states) => when(() => []).thenStates(states) };
}

export function comparable(recording: Recording, event: EncodedEvent): object {
  return { type: event.type, data: payloadOf(readEnvelope(recording.opened(event), {})) };
}

export function assertHas(state: object, expected: object): void {
  const stated = Object.keys(expected).map((name) => [name, Reflect.get(state, name) as unknown]);
  assert.deepEqual(Object.fromEntries(stated), { ...expected });
}
