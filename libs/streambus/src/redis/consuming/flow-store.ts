import { hash, randomBytes } from 'node:crypto';
import ms from 'ms';
import {
  type BreakerRequest,
  type BreakerState,
  type FlowStatus,
  type FlowStore,
  PERMIT_MS,
  type PermitRequest,
} from '../../core/consuming/flow/ports.js';
import type { BreakerOptions, RateLimit } from '../../core/consuming/group-options.js';
import type { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { GroupStream } from './group-stream.js';

/** A group's flow in Redis. Its keys share a slot, apart from those of its streams. */
export class RedisFlowStore implements FlowStore {
  private readonly key: string;
  private readonly caller = randomBytes(6).toString('base64url');
  private requests = 0;

  constructor(
    private readonly env: RedisEnv,
    private readonly group: string,
    private readonly streams: () => Stream[],
  ) {
    this.key = `${env.namespace}:{${env.namespace}::${group}}:flow`;
  }

  async permits({ max, perMs }: RateLimit, { key, ...request }: PermitRequest) {
    const name = `${this.caller}.${++this.requests}.`;
    const reason = `At most ${max} in ${ms(perMs)}${key === undefined ? '' : ' for each key'}`;
    const permits = `${this.key}-permits${key === undefined ? '' : `:${hash('sha1', key)}`}`;
    const json = JSON.stringify({
      ...request,
      caller: this.caller,
      name,
      max,
      perMs: Math.ceil(perMs),
      permitMs: PERMIT_MS,
      reason,
    });
    const [granted, waitMs] = await this.env.redis.script<[number, number]>(
      'flow/permits',
      [this.key, permits],
      [json],
    );
    return { permits: Array.from({ length: granted }, (_, place) => name + (place + 1)), waitMs };
  }

  async breaker(options: BreakerOptions | undefined, request: BreakerRequest): Promise<BreakerState> {
    const json = JSON.stringify({ ...options, ...request });
    return JSON.parse(
      await this.env.redis.script<string>('flow/breaker', [this.key, `${this.key}-failed`], [json]),
    ) as BreakerState;
  }

  async hold(forMs: number, reason?: string): Promise<void> {
    const { redis } = this.env;
    const holds = this.streams().map((stream) =>
      new GroupStream(redis, stream, this.group).script('flow/hold', { ms: Math.ceil(forMs) }),
    );
    await Promise.all([...holds, reason && redis.script('flow/back-off', [this.key], [Math.ceil(forMs), reason])]);
  }

  async status(hasBreaker: boolean): Promise<FlowStatus | null> {
    type Reply = [FlowStatus['state'], reason: string, sinceMs: number] | null;
    const reply = await this.env.redis.script<Reply>('flow/status', [this.key], [hasBreaker ? 1 : 0]);
    return reply && { state: reply[0], reason: reply[1], since: new Date(reply[2]).toISOString() };
  }

  /** Permits and the list of failed events expire by themselves. */
  async remove(): Promise<void> {
    await this.env.redis.call('DEL', this.key);
  }
}
