import type { Redis } from 'ioredis';
import { Loop } from '../../core/background/loop.js';
import type { BusEnv } from '../bus-env.js';
import { primaryOf, type RedisClient } from './clients.js';
import type { Connection } from './connection.js';
import { replyCode } from './redis-error.js';

export interface SubscriptionListener {
  message(channel: string, message: string): void;
  /** The subscription has begun, or has broken. Messages sent in between are gone. */
  changed?(): void;
}

/** Keeps a connection subscribed to some Pub/Sub channels. */
export class Subscription {
  private readonly connection: Connection;
  private readonly loop: Loop;
  private listening: { client: RedisClient; node: Redis } | undefined;
  private subscribed: Redis | undefined;

  constructor(
    activity: string,
    private readonly channels: readonly string[],
    private readonly env: BusEnv,
    private readonly listener: SubscriptionListener,
  ) {
    this.connection = env.connections.open();
    this.loop = new Loop(activity, () => this.runOnce(), env);
  }

  get live(): boolean {
    return this.subscribed !== undefined;
  }

  /** Why messages are not arriving, if Redis has failed the subscription. */
  get failure(): string | undefined {
    return this.loop.failureLog.reason;
  }

  start(): void {
    this.loop.start();
  }

  stop(): Promise<void> {
    const stopped = this.loop.stop();
    this.connection.close();
    return stopped;
  }

  /** Subscribes. Repeating the command serves as a heartbeat, which detects a half-open socket. */
  async runOnce(): Promise<number> {
    try {
      const subscribed = await this.connection.use(async (client) => {
        const node = this.nodeOf(client);
        await node.subscribe(...this.channels).catch((error: unknown) => {
          // A full Redis refuses the command, but keeps its subscribers.
          if (node !== this.subscribed || replyCode(error) !== 'OOM') throw error;
        });
        return node;
      });
      this.note(subscribed);
      return this.env.timing.subscriptionHeartbeatMs;
    } catch (error) {
      this.note(undefined);
      throw error;
    }
  }

  // Subscribes on one node directly: a Cluster client's subscriber switches nodes silently, and spins if all are down.
  private nodeOf(client: RedisClient): Redis {
    if (this.listening?.client === client && this.listening.node.status !== 'end') return this.listening.node;
    const node = primaryOf(client, this.channels[0] ?? '');
    this.listening = { client, node };
    node.on('message', (channel: string, message: string) => this.listener.message(channel, message));
    node.once('end', () => this.loop.wake());
    return node;
  }

  private note(subscribed: Redis | undefined): void {
    if (this.subscribed === subscribed) return;
    this.subscribed = subscribed;
    this.listener.changed?.();
  }
}
