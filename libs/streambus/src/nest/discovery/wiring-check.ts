import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { broadcastMark } from '../../core/broadcasting/on-broadcast.js';
import { groupMark, handleMark } from '../../core/consuming/decorators.js';
import { aggregateMark, loadedAggregates } from '../../core/event-store/aggregate.js';
import { applyMark } from '../../core/events/apply.js';
import { loadedEventClasses } from '../../core/events/event-type.js';
import {
  ignoredTransforms,
  type LikelyMistake,
  twinClasses,
  unreadSubclasses,
} from '../../core/events/likely-mistakes.js';
import { Loop } from '../../core/background/loop.js';
import { type Class, lineage } from '../../core/marks.js';
import { projectionMark } from '../../core/projecting/projection.js';
import { sagaMark } from '../../core/sagas/decorators.js';
import { sagaOf } from '../../core/sagas/definition.js';
import { sagaTopic } from '../../core/sagas/history.js';
import { Discovery } from './discovery.js';
import { Runtime } from '../runtime.js';

const READERS = [
  ['@ConsumerGroup', groupMark],
  ['@Projection', projectionMark],
  ['@DurableSaga', sagaMark],
  ['@OnBroadcast', broadcastMark],
] as const;

/** Warns of wiring that is legal, but most likely a mistake that would leave something silently undone. */
@Injectable()
export class WiringCheck implements OnModuleInit {
  private readonly warned = new Set<Class>();
  private modulesSeen = 0;

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Discovery) private readonly discovery: Discovery,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {}

  onModuleInit(): void {
    const { env, supervisor } = this.runtime;
    const provided = this.discovery.all().map(({ target }) => target);
    this.warn([
      ...unapplied(provided),
      ...this.options(provided),
      ...this.unprovided(provided),
      ...subclasses(provided),
      ...twinClasses(),
      ...ignoredTransforms(),
    ]);
    this.modulesSeen = this.modules.size;
    // Nest calls no hook in a module that is loaded lazily.
    const look = async () => {
      this.warn(this.lazy(provided));
      return env.timing.registryPollMs;
    };
    supervisor.add({ name: 'wiring', mainLoop: new Loop('Looking for lazy modules', look, env) });
  }

  private warn(mistakes: Iterable<LikelyMistake>): void {
    for (const { fields, message } of mistakes) this.runtime.env.logger.warn(fields, message);
  }

  private *options(provided: readonly Class[]): Generator<LikelyMistake> {
    const ofSagas = provided.flatMap((target) => sagaOf(target)?.storedAs ?? []).map(sagaTopic);
    for (const topic of Object.keys(this.runtime.settings.topics ?? {})) {
      if (loadedEventClasses().some(([, declared]) => declared.topic === topic) || ofSagas.includes(topic)) continue;
      yield {
        fields: { topic },
        message: 'The "topics" option names a topic that no loaded @EventType has. Check its spelling',
      };
    }
  }

  private *unprovided(provided: readonly Class[]): Generator<LikelyMistake> {
    const running = new Set(provided.flatMap((target) => [...lineage(target)]));
    for (const [decorator, mark] of READERS) {
      for (const target of mark.unseen.take()) if (!running.has(target)) yield* this.notRunning(target, decorator);
    }
  }

  private *lazy(provided: readonly Class[]): Generator<LikelyMistake> {
    if (this.modules.size === this.modulesSeen) return;
    this.modulesSeen = this.modules.size;
    for (const { target } of this.discovery.scan()) {
      const [decorator] = READERS.find(([, mark]) => [mark.of(target) ?? []].flat().length > 0) ?? [];
      if (decorator && !provided.includes(target)) yield* this.notRunning(target, decorator);
    }
  }

  private *notRunning(target: Class, decorator: string): Generator<LikelyMistake> {
    if (this.warned.has(target)) return;
    this.warned.add(target);
    const remedy =
      'List the class in the "providers" of a module that is not lazy, and not through a request-scoped factory';
    yield {
      fields: { class: target.name },
      message: `${target.name} has ${decorator}, but does not run in this application. ${remedy}`,
    };
  }
}

function* unapplied(provided: readonly Class[]): Generator<LikelyMistake> {
  for (const target of provided) {
    if (applyMark.of(target).length === 0 || projectionMark.of(target) || aggregateMark.of(target)) continue;
    yield {
      fields: { class: target.name },
      message: 'Nothing calls the @Apply methods of this provider. Add @Projection to it',
    };
  }
}

function* subclasses(provided: readonly Class[]): Generator<LikelyMistake> {
  // The classes of one group read as one.
  const read = new Map<string, unknown[]>();
  const note = (reader: string, events: unknown[]) => read.set(reader, [...(read.get(reader) ?? []), ...events]);
  for (const target of new Set([...provided, ...loadedAggregates().map((aggregate) => aggregate.target)])) {
    note(
      `Group "${String(groupMark.of(target)?.name)}"`,
      handleMark.of(target).map(({ value }) => value.eventClass),
    );
    note(
      target.name,
      [...applyMark.of(target), ...broadcastMark.of(target)].map(({ value }) => value),
    );
  }
  for (const [reader, events] of read) if (events.length > 0) yield* unreadSubclasses(reader, events);
}
