import { hash, randomBytes } from 'node:crypto';
import ms from 'ms';
import {
  type BreakerRequest,
  type BreakerState,
  type FlowStatus,
  type FlowStore,
  type Granted,
  PERMIT_MS,
  type PermitRequest,
  type TopicShare,
} from '../../core/consuming/flow/ports.js';
import type { BreakerOptions, RateLimit } from '../../core/consuming/group-options.js';
import type { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { quote } from '../../core/errors.js';
import { plural } from '../../core/reporting/plural.js';
import { groupKeys } from './group-keys.js';
import type { GroupRecord } from './group-record.js';
import { GroupStream } from './group-stream.js';

const LINES_COUNTED = 500;
const TENANTS_NAMED = 5;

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

  async permits(
    { max, perMs, by }: RateLimit,
    requests: readonly PermitRequest[],
    share?: TopicShare,
  ): Promise<Granted[]> {
    const name = `${this.caller}.${++this.requests}.`;
    const reason = `At most ${max} in ${ms(perMs)}${by === 'group' ? '' : ` for each ${by === 'key' ? by : 'tenant'}`}`;
    const keys = requests.map(
      ({ tenant }) => `${this.key}-permits${tenant === undefined ? '' : `:${hash('sha1', tenant)}`}`,
    );
    const claims = share ? keys.map((key) => `${key}:claims`) : [];
    const call = { caller: this.caller, name, max, perMs: Math.ceil(perMs), permitMs: PERMIT_MS, reason, share };
    const json = JSON.stringify({
      ...call,
      requests: requests.map(({ want, waitedMs, used, unused }) => ({ want, waitedMs, used, unused })),
    });
    const replies = JSON.parse(
      await this.env.redis.script<string>('flow/permits', [this.key, ...keys, ...claims], [json]),
    ) as number[];
    let given = 0;
    return requests.map((_, place) => {
      const permits: string[] = [];
      while (permits.length < replies[2 * place]!) permits.push(name + ++given);
      return { permits, waitMs: replies[2 * place + 1]! };
    });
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

  async status({ breaker, limitsBy }: Pick<GroupRecord, 'breaker' | 'limitsBy'>): Promise<FlowStatus | null> {
    type Reply = [FlowStatus['state'], reason: string, sinceMs: number, probeAtMs?: number, isUntried?: number] | null;
    const held = limitsBy ? await this.held() : [];
    const reply = await this.env.redis.script<Reply>(
      'flow/status',
      [this.key],
      [breaker ? 1 : 0, held.length > 0 ? 1 : 0],
    );
    if (!reply) return null;
    const status = { state: reply[0], reason: reply[1], since: new Date(reply[2]).toISOString() };
    if (reply[3])
      return { ...status, nextProbeAt: new Date(reply[3]).toISOString(), ...(reply[4] === 1 && { untried: true }) };
    if (status.state !== 'limited' || held.length === 0) return status;
    const named = held.map(({ tenant, keys }) => `${quote(tenant)} (${plural(keys, 'key')})`);
    return { ...status, reason: `${status.reason}. Held: ${named.join(', ')}`, held };
  }

  /** The five tenants with the most keys waiting for their rate limit. */
  private async held(): Promise<NonNullable<FlowStatus['held']>> {
    const lines = this.streams().map((stream) =>
      this.env.redis.script<[string, number][]>('flow/lines', [groupKeys(stream, this.group).lines], [LINES_COUNTED]),
    );
    const counts = new Map<string, number>();
    for (const [json, keys] of (await Promise.all(lines)).flat()) counts.set(json, keys + (counts.get(json) ?? 0));
    const longest = [...counts].sort((a, b) => b[1] - a[1]).slice(0, TENANTS_NAMED);
    return longest.map(([json, keys]) => ({ tenant: JSON.parse(json) as string, keys }));
  }

  /** Permits, claims and the list of failed events expire by themselves. */
  async remove(): Promise<void> {
    await this.env.redis.call('DEL', this.key);
  }
}
