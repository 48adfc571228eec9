import { Inject, Injectable, type OnModuleInit, type Provider } from '@nestjs/common';
import { defineGroups } from '../core/consuming/group-definition.js';
import { Group } from '../redis/consuming/group.js';
import { Discovery } from './discovery.js';
import { discoverGroupParts } from './group-discovery.js';
import { Runtime } from './runtime.js';

/** Runs the application's consumer groups. */
@Injectable()
export class GroupHost implements OnModuleInit {
  /** Those that this process runs. */
  readonly names: string[] = [];

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Discovery) private readonly discovery: Discovery,
  ) {}

  onModuleInit(): void {
    const { runtime } = this;
    for (const definition of defineGroups(discoverGroupParts(this.discovery))) {
      if (!runtime.consumes(definition.name)) continue;
      this.names.push(definition.name);
      const { ledger } = definition.options;
      const store = ledger ? ledger.store?.open(this.discovery.resolve, runtime.env.namespace) : undefined;
      const group = new Group(definition, runtime.env, store);
      runtime.supervisor.add(group);
      if (group.witness) runtime.supervisor.add(group.witness);
    }
  }
}

export const consumingProviders: Provider[] = [GroupHost];
