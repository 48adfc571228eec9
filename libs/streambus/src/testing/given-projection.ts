import assert from 'node:assert/strict';
import { assertKnownOptions } from '../core/options.js';
import { systemClock } from '../core/time/clock.js';
import { configError } from '../core/errors.js';
import type { Class } from '../core/marks.js';
import { defineProjection, projectionMark } from '../core/projecting/projection.js';
import { View } from '../core/projecting/views/view.js';
import { checkWiring } from '../nest/discovery/wiring.js';
import { offlineEnv } from './offline-env.js';
import { ProjectionReader } from './projection-reader.js';
import { Recording } from './recording.js';

/** A projection with its events. A check rejects with an `AssertionError`, `INVALID_EVENT` or `APPLY_FAILED`. */
export interface ProjectionScenario {
  /** A scenario in which these events follow. */
  when(events: readonly object[]): ProjectionScenario;
  /** The view holds exactly these documents, by ID. */
  thenDocuments(documents: Record<string, unknown>): Promise<void>;
}

type Methods = Record<string | symbol, (...args: unknown[]) => unknown>;

/**
 * Begins a given/when/then test of an instance of a `@Projection` class, on a memory store, without Redis or Nest. A
 * projection that writes its own tables needs `tx`, such as a `pg` client in a transaction that you roll back.
 */
export function givenProjection(
  projection: object,
  history: readonly object[] = [],
  options: { tx?: unknown } = {},
): ProjectionScenario {
  assertKnownOptions(options, ['tx'], 'givenProjection');
  return {
    when: (events) => givenProjection(projection, [...history, ...events], options),
    async thenDocuments(documents) {
      assert.deepEqual(await project(projection, history, options.tx), { ...documents });
    },
  };
}

async function project(projection: object, events: readonly object[], tx: unknown): Promise<Record<string, unknown>> {
  const target = projection.constructor as Class;
  if (!projectionMark.of(target)) {
    throw configError('bad-option', 'givenProjection takes an instance of a class that has @Projection.');
  }
  const definition = defineProjection(target, (method) => (projection as Methods)[method]!.bind(projection));
  checkWiring([target]);
  const recording = new Recording(offlineEnv({ tx }));
  await recording.publisher.publish(events, {}, (encoded) => recording.append(encoded));
  const reader = new ProjectionReader(definition, recording.entries, recording.env);
  await reader.readThrough(recording.entries.length);

  const view = new View(definition.name, async () => reader.target, systemClock);
  const documents: [string, unknown][] = [];
  let cursor: string | undefined;
  do {
    const page = await view.list({ cursor, limit: 1_000 });
    for (const { id, value } of page.items) documents.push([id, value]);
    ({ cursor } = page);
  } while (cursor);
  return Object.fromEntries(documents);
}
