import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { defineGroups, type GroupDefinition, type GroupPart } from '../../core/consuming/group-definition.js';
import { loadedAggregates } from '../../core/event-store/aggregate.js';
import { EventPublisher } from '../../core/publishing/event-publisher.js';
import { Group } from '../../redis/consuming/group.js';
import { RedisSagaInputs } from '../../redis/sagas/inputs.js';
import { Discovery } from '../discovery/discovery.js';
import { discoverGroupParts } from '../discovery/group-discovery.js';
import { Runtime } from '../runtime.js';
import { discoverSagas } from '../discovery/saga-discovery.js';

/** Runs the application's consumer groups and sagas. */
@Injectable()
export class GroupHost implements OnModuleInit {
  /** The names of the groups that this process runs. */
  readonly names: string[] = [];

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Discovery) private readonly discovery: Discovery,
    @Inject(EventPublisher) private readonly publisher: EventPublisher,
  ) {}

  onModuleInit(): void {
    const { runtime } = this;
    const definitions = this.definitions();
    Object.assign(runtime.build, { groups: definitions, aggregates: loadedAggregates() });
    const storedNames = definitions.map(({ storedAs }) => storedAs);
    for (const definition of definitions) {
      if (!runtime.consumes(definition.name)) continue;
      this.names.push(definition.name);
      const { ledger } = definition.options;
      const store = ledger ? ledger.store?.open(this.discovery.resolve, runtime.env.namespace) : undefined;
      const group = new Group(definition, runtime.env, store, storedNames);
      runtime.supervisor.add(group);
      if (group.lossDetector) runtime.supervisor.add(group.lossDetector);
    }
  }

  /** All the application's groups, whether this process runs them or not. */
  definitions(): GroupDefinition[] {
    return defineGroups([...discoverGroupParts(this.discovery), ...this.sagas()]);
  }

  private sagas(): GroupPart[] {
    const { env, sink, schedules } = this.runtime;
    return discoverSagas(this.discovery, {
      publisher: this.publisher,
      sink,
      schedules,
      reader: env.histories,
      namespace: env.namespace,
      context: env.context,
      inputsOf: (saga) => new RedisSagaInputs(env, saga),
      personal: env.personal,
      topicOf: (topic) => env.topics.peek(topic)!,
    });
  }
}
