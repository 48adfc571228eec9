import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { configError } from '../../core/errors.js';
import { MemoryProjectionStore } from '../../core/projecting/memory-store.js';
import { ProjectionEnv } from '../../core/projecting/projection-env.js';
import { defineProjection, type ProjectionDefinition, projectionMark } from '../../core/projecting/projection.js';
import { Projector } from '../../core/projecting/projector.js';
import type { ProjectionStore } from '../../core/projecting/store.js';
import { RedisLosses } from '../../redis/log/losses.js';
import { RedisProjectionRecords } from '../../redis/projecting/records.js';
import { Discovery } from '../discovery/discovery.js';
import { Runtime } from '../runtime.js';

/** The application's `@Projection` classes. Fails with `INVALID_CONFIG`. */
export function discoverProjections(discovery: Discovery): ProjectionDefinition[] {
  const classNames = new Map<string, string>();
  return discovery
    .all()
    .filter(({ target }) => projectionMark.of(target))
    .map((found) => {
      const definition = defineProjection(found.target, (method) => found.invoker(method));
      const other = classNames.get(definition.name);
      if (other !== undefined) {
        throw configError(
          'bad-wiring',
          `${other} and ${found.target.name} are both projection "${definition.name}". Rename one, or provide only one.`,
        );
      }
      classNames.set(definition.name, found.target.name);
      return definition;
    });
}

/** Gives each of the application's projections its store and its projector. */
@Injectable()
export class Projectors implements OnModuleInit {
  private found: Map<string, Projector> | undefined;

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Discovery) private readonly discovery: Discovery,
  ) {}

  onModuleInit(): void {
    this.runtime.build.projections = Array.from(this.all().values(), ({ env }) => env.definition);
    for (const projector of this.all().values()) {
      this.runtime.supervisor.add(projector);
      if (projector.lossDetector) this.runtime.supervisor.add(projector.lossDetector);
    }
  }

  /** By name. */
  all(): ReadonlyMap<string, Projector> {
    const { runtime } = this;
    return (this.found ??= new Map(
      discoverProjections(this.discovery).map((definition) => [
        definition.name,
        new Projector(this.envOf(definition), runtime.consumes(definition.name), new RedisLosses(runtime.env)),
      ]),
    ));
  }

  /** Waits until each projection that this process runs has passed all that is published by now. Fails with `TIMEOUT`. */
  async caughtUp(timeoutMs: number): Promise<void> {
    const running = [...this.all().values()].filter(({ consumes }) => consumes);
    await Promise.all(running.map((projector) => projector.caughtUp(timeoutMs)));
  }

  private envOf(definition: ProjectionDefinition): ProjectionEnv {
    const { env } = this.runtime;
    const { name, store, events } = definition;
    const records = new RedisProjectionRecords(env, name, [...events.keys()]);
    const open = (): ProjectionStore => {
      if (store === 'memory') return new MemoryProjectionStore();
      return store === 'redis' ? records.store : store.open(this.discovery.resolve, env.namespace).storeOf(name);
    };
    return new ProjectionEnv(env, definition, open(), records);
  }
}
