import { type Broadcaster, toMessage } from '../../core/broadcasting/broadcast.js';
import { within } from '../../core/time/clock.js';
import { StreamBusError } from '../../core/errors.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import type { BusEnv } from '../bus-env.js';
import { namespaceKey } from '../namespace/keys.js';

/** One channel for each type, so that a process gets, and counts as a receiver of, only what it listens to. */
export function broadcastChannel(namespace: string, { topic, type }: { topic: string; type: string }): string {
  return namespaceKey(namespace, `broadcast:${topic}:${type}`);
}

/** Never resends: that could deliver a broadcast twice. */
export class RedisBroadcaster implements Broadcaster {
  constructor(
    private readonly env: BusEnv,
    private readonly timeoutMs: number,
  ) {}

  send(event: EncodedEvent): Promise<number> {
    const { redis, namespace, clock } = this.env;
    // With `publish`, a Cluster client picks the node by channel name, so broadcasts of one type keep their order.
    const sent = redis.use((client) => client.publish(broadcastChannel(namespace, event), toMessage(event)));
    const late = `Redis did not confirm the broadcast within ${this.timeoutMs} ms. It may or may not be delivered.`;
    return within(clock, this.timeoutMs, sent, () => new StreamBusError('TIMEOUT', late));
  }
}
