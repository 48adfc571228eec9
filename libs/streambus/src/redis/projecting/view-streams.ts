import { isOutage } from '../../core/errors.js';
import { badToken, type EventReceipt, isBeyond } from '../../core/log/token.js';
import type { ViewTarget } from '../../core/projecting/views/view.js';
import { streamName } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';

/** What a view needs to know of the streams, for a projection of these topics. */
export function viewStreams(env: BusEnv, topics: readonly string[]): Pick<ViewTarget, 'streamOf' | 'assertKnown'> {
  async function isKnown({ topic: name, partition, id }: EventReceipt, isAwaited: boolean): Promise<boolean> {
    const topic = env.topics.peek(name) ?? (await env.topics.lookUp(name));
    const stream = topic && env.topics.streams(topic)[partition];
    return stream !== undefined && !(isAwaited && isBeyond(stream.topic, (await env.log.extent(stream)).last, id));
  }
  return {
    streamOf: async (topic, partition) =>
      topics.includes(topic) ? streamName(await env.topics.resolve(topic), partition) : undefined,
    async assertKnown(place, isAwaited) {
      // A view in Postgres can be read while Redis is away.
      const known = await isKnown(place, isAwaited).catch((error: unknown) => isOutage(error) || Promise.reject(error));
      if (!known) throw badToken('names an event that this bus does not have');
    },
  };
}
