import assert from 'node:assert/strict';
import { configError } from '../core/errors.js';
import { encodeEvent } from '../core/events/encode.js';
import { payloadOf, readEnvelope } from '../core/events/envelope.js';
import { assertKnownOptions, type Duration } from '../core/options.js';
import { sagaOf } from '../core/sagas/definition.js';
import { hasBegun, STEP, type Step } from '../core/sagas/history.js';
import { Saga } from '../core/sagas/saga.js';
import { SagaStates } from '../core/sagas/state.js';
import { checkWiring } from '../nest/discovery/wiring.js';
import { assertHas, comparable } from './given-aggregate.js';
import { OfflineBus } from './offline-bus.js';
import { offlineEnv } from './offline-env.js';
import { TestBus } from './test-bus.js';

/**
 * The checks of a saga. Each runs the scenario from scratch, and rejects with an `AssertionError` or with a step's own
 * failure.
 */
export interface SagaOutcome<State> {
  /** The steps after the given history published exactly these events, in this order. */
  thenEvents(events: readonly object[]): Promise<void>;
  /** The instance that had the last step has these fields. */
  thenState(state: Partial<State>): Promise<void>;
  /** That instance has exactly the deadlines of these names. */
  thenDeadlines(names: readonly string[]): Promise<void>;
  thenEnded(ended?: boolean): Promise<void>;
  /** A step failed, with an error that matches as in `assert.rejects`. */
  thenThrows(error: assert.AssertPredicate): Promise<void>;
}

/** A saga with its history. */
export interface SagaScenario<State> extends SagaOutcome<State> {
  /** Returns the scenario with these events delivered next. */
  when(...events: object[]): SagaScenario<State>;
  /** Returns the scenario after this much time has passed. Deadlines that come due in that time fire. */
  after(time: Duration): SagaScenario<State>;
}

type Act = (bus: TestBus) => Promise<void>;

/** Begins a given/when/then test of a `@DurableSaga` class, without Redis or Nest. `inject` goes to its constructor. */
export function givenSaga<State extends object>(
  saga: new (...args: never[]) => State,
  history: readonly object[] = [],
  options: { inject?: readonly unknown[] } = {},
): SagaScenario<State> {
  assertKnownOptions(options, ['inject'], 'givenSaga');
  const states = new SagaStates(saga, { args: options.inject ?? [] });

  async function arrange() {
    const definition = sagaOf(saga);
    if (!definition) throw configError('bad-option', 'givenSaga takes a class that has @DurableSaga.');
    checkWiring([saga]);
    const offline = new OfflineBus(offlineEnv({ now: Date.now(), realistic: false }), (parts) => ({
      groups: [new Saga(definition, states, parts).group],
      projections: [],
      listeners: [],
    }));
    const bus = new TestBus(offline);
    for (const event of history) await bus.deliver(event);
    const { recording } = offline;
    const steps = () =>
      recording.entries.flatMap(({ encoded }) =>
        encoded.type === STEP ? [payloadOf(readEnvelope(recording.opened(encoded), {})) as Step] : [],
      );
    return { bus, recording, steps, given: steps().length };
  }

  function scenario(acts: readonly Act[]): SagaScenario<State> {
    async function play(arranged?: Awaited<ReturnType<typeof arrange>>) {
      const { bus, recording, steps, given } = arranged ?? (await arrange());
      for (const act of acts) await act(bus);
      return { recording, caused: steps().slice(given), last: steps().findLast(hasBegun) };
    }
    const last = async () => (await play()).last ?? assert.fail(`No event has begun an instance of ${saga.name}.`);
    return {
      when: (...events) =>
        scenario([
          ...acts,
          ...events.map(
            (event): Act =>
              (bus) =>
                bus.deliver(event),
          ),
        ]),
      after: (time) => scenario([...acts, (bus) => bus.advance(time)]),
      async thenEvents(events) {
        const { recording, caused } = await play();
        assert.deepEqual(
          caused.flatMap((step) => step.published).map((event) => comparable(recording, event)),
          Array.from(events, (event) => comparable(recording, encodeEvent(event))),
        );
      },
      thenState: async (expected) => assertHas(states.open((await last()).state).instance, expected),
      thenDeadlines: async (names) =>
        assert.deepEqual((await last()).deadlines.map(({ name }) => name).toSorted(), names.toSorted()),
      thenEnded: async (ended = true) => assert.equal((await last()).ended, ended),
      // A faulty history must not pass for the failure that is expected.
      thenThrows: async (error) => assert.rejects(play(await arrange()), error),
    };
  }
  return scenario([]);
}
