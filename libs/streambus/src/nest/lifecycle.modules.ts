import {
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import type { Class } from '../core/marks.js';
import { Runtime } from './runtime.js';

// Nest boots modules by distance from the root, furthest first, and shuts them down in reverse. It has no public way to
// go first or last, so these two modules set their own distance.

function setDistance(modules: ModulesContainer, metatype: Class, distance: number): void {
  for (const module of modules.values()) if (module.metatype === metatype) module.distance = distance;
}

/** Lets handlers run only between the application's last bootstrap hook and its first destroy hook. */
@Module({})
export class HandlingModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    setDistance(modules, HandlingModule, -1);
  }

  onApplicationBootstrap(): void {
    this.runtime.supervisor.open();
  }

  onModuleDestroy(): Promise<void> {
    return this.runtime.drain();
  }
}

/** Keeps the bus usable from before the application's first bootstrap hook until after its last shutdown hook. */
@Module({})
export class PublishingModule implements OnApplicationBootstrap, OnApplicationShutdown {
  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    // Global modules are at Number.MAX_VALUE.
    setDistance(modules, PublishingModule, Infinity);
  }

  onApplicationBootstrap(): Promise<void> {
    return this.runtime.boot();
  }

  onApplicationShutdown(): Promise<void> {
    return this.runtime.close();
  }
}
