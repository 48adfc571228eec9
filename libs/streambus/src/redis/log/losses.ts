import { timeOfId } from '../../core/log/stream-id.js';
import type { Loss, Losses } from '../../core/log/loss-detector.js';
import { namespaceKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { redisTime } from '../connection/time.js';

/** The namespace's record of what Redis has lost. */
export class RedisLosses implements Losses {
  private readonly key: string;

  constructor(private readonly env: RedisEnv) {
    this.key = namespaceKey(env.namespace, 'losses');
  }

  async read(owner: string): Promise<{ loss: Loss | undefined; acceptedMs: number }> {
    const [json, accepted] = await this.env.redis.call<(string | null)[]>('HMGET', this.key, owner, 'accepted');
    return { loss: json ? (JSON.parse(json) as Loss) : undefined, acceptedMs: Number(accepted ?? -1) };
  }

  async write(owner: string, loss: Loss | undefined): Promise<void> {
    const { redis } = this.env;
    await (loss ? redis.call('HSET', this.key, owner, JSON.stringify(loss)) : redis.call('HDEL', this.key, owner));
  }

  async list(): Promise<Loss[]> {
    return Object.values(await this.byOwner());
  }

  /** Lets every reader go on without what Redis has lost by now, and gives the losses that stood. */
  async accept(): Promise<Loss[]> {
    const { redis } = this.env;
    const losses = await this.byOwner();
    const lostMs = Object.values(losses).map(({ id }) => timeOfId(id));
    await redis.call('HSET', this.key, 'accepted', Math.max(Math.floor(await redisTime(redis)), ...lostMs));
    for (const owner of Object.keys(losses)) await this.write(owner, undefined);
    return Object.values(losses);
  }

  private async byOwner(): Promise<Record<string, Loss>> {
    const { accepted: _, ...fields } = await this.env.redis.use((client) => client.hgetall(this.key));
    return Object.fromEntries(Object.entries(fields).map(([owner, json]) => [owner, JSON.parse(json) as Loss]));
  }
}
