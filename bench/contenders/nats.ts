import { AckPolicy, jetstream, jetstreamManager, StorageType } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import type { Payload } from '../workload.js';
import type { Contender } from './contender.js';

/** A stream in memory, with a message ID for each event, and a durable consumer that acknowledges each. */
export const contender: Contender = {
  keepsEvents: true,

  async produce({ url, namespace }) {
    const connection = await connect({ servers: url });
    const [client, manager] = [jetstream(connection), await jetstreamManager(connection)];
    await manager.streams.add({ name: namespace, subjects: [namespace], storage: StorageType.Memory });
    const add = (payload: Payload) => client.publish(namespace, JSON.stringify(payload), { msgID: String(payload.n) });
    return {
      add,
      addAll: (payloads) => Promise.all(payloads.map(add)),
      stored: async () => (await manager.streams.info(namespace)).state.messages,
      async unfinished(groups) {
        const infos = await Promise.all(groups.map((group) => manager.consumers.info(namespace, group)));
        return infos.reduce((sum, info) => sum + info.num_pending + info.num_ack_pending, 0);
      },
      close: () => connection.close(),
    };
  },

  async consume({ url, namespace }, { groups: [group], options: { concurrency = 1 } }, handle) {
    const connection = await connect({ servers: url });
    const manager = await jetstreamManager(connection);
    await manager.consumers.add(namespace, {
      durable_name: group,
      ack_policy: AckPolicy.Explicit,
      max_ack_pending: -1,
    });
    const consumer = await jetstream(connection).consumers.get(namespace, group);
    const messages = await consumer.consume({
      max_messages: concurrency,
      callback: (message) => void handle(message.json()).then(() => message.ack()),
    });
    return async () => {
      await messages.close();
      await connection.drain();
    };
  },
};
