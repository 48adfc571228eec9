import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { broadcastMark } from '../../core/broadcasting/on-broadcast.js';
import { groupMark } from '../../core/consuming/decorators.js';
import { Loop } from '../../core/background/loop.js';
import { loadedEventClasses } from '../../core/events/declarations.js';
import { type Class, lineage } from '../../core/marks.js';
import { projectionMark } from '../../core/projecting/projection.js';
import { sagaMark } from '../../core/sagas/decorators.js';
import { sagaOf } from '../../core/sagas/definition.js';
import { sagaTopic } from '../../core/sagas/history.js';
import { Discovery } from './discovery.js';
import { Runtime } from '../runtime.js';
import { checkWiring } from './wiring.js';

const READERS = [
  ['@ConsumerGroup', groupMark],
  ['@Projection', projectionMark],
  ['@DurableSaga', sagaMark],
  ['@OnBroadcast', broadcastMark],
] as const;

interface LikelyMistake {
  fields: object;
  message: string;
}

/** Refuses wiring that would give wrong results, and warns of what is declared and does not run here. */
@Injectable()
export class WiringCheck implements OnModuleInit {
  private readonly warned = new Set<Class>();
  private modulesSeen = 0;
  private passesSinceBoot = 0;

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Discovery) private readonly discovery: Discovery,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {}

  onModuleInit(): void {
    const { env, supervisor } = this.runtime;
    const provided = this.discovery.all().map(({ target }) => target);
    checkWiring(provided);
    this.warn([...this.options(provided), ...this.unprovided(provided)]);
    this.modulesSeen = this.modules.size;
    // Nest calls no hook in a module that is loaded lazily.
    const look = async () => {
      this.warn([...this.lazy(provided), ...this.unhooked()]);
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

  /** Only on the second pass, since an application may enable its hooks just after it has booted. */
  private *unhooked(): Generator<LikelyMistake> {
    const { supervisor, consumesAny } = this.runtime;
    if (!supervisor.booted || ++this.passesSinceBoot !== 2 || !consumesAny || process.listenerCount('SIGTERM') > 0)
      return;
    yield {
      fields: {},
      message:
        "Nothing handles SIGTERM, so each deploy is a crash: this process's events wait for its lease, and those that were running run again. Call app.enableShutdownHooks()",
    };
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
