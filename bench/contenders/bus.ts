import { BusAdmin, ConsumerGroup, type ConsumerGroupOptions, Handle, StreamBus } from 'nestjs-streambus';
import type { Payload } from '../workload.js';
import { startApp } from './bus-app.js';
import { runCommands } from './bus-commands.js';
import { startCounter } from './bus-counter.js';
import { EVENTS, toEvent } from './bus-events.js';
import type { Contender, Handler } from './contender.js';

function groupClass(name: string, options: ConsumerGroupOptions, handle: Handler) {
  @ConsumerGroup(name, options)
  class Group {
    handle(event: Payload): Promise<void> {
      return handle(event);
    }
  }
  for (const event of EVENTS) Handle(event)(Group.prototype, 'handle', {});
  return Group;
}

export const contender: Contender = {
  keepsEvents: true,

  async produce(place) {
    const app = await startApp(place);
    const bus = app.get(StreamBus);
    const admin = app.get(BusAdmin);
    return {
      add: (payload) => bus.publish(toEvent(payload)),
      addAll: (payloads) => bus.publishAll(payloads.map(toEvent)),
      stored: async () => (await admin.status()).topics.reduce((sum, { length }) => sum + length, 0),
      async unfinished(groups) {
        const rows = (await admin.status()).groups.filter(({ name }) => groups.includes(name));
        return rows.reduce((sum, { lag, pending, waiting }) => sum + lag + pending + waiting, 0);
      },
      async forget(groups) {
        for (const group of groups) await admin.removeGroup(group);
      },
      close: () => app.close(),
    };
  },

  async consume(place, { groups, options }, handle) {
    const providers = groups.map((name) => groupClass(name, options, handle));
    const app = await startApp(place, providers);
    return () => app.close();
  },

  count: startCounter,
  command: runCommands,
};
