import { processOf } from '../../core/background/process-name.js';
import { plural } from '../../core/reporting/plural.js';
import { sleep } from '../../core/time/clock.js';
import { primaryOf } from '../connection/clients.js';
import { replyCode } from '../connection/redis-error.js';
import { redisTime } from '../connection/time.js';
import { groupKeys } from '../consuming/group-keys.js';
import type { GroupRecord } from '../consuming/group-record.js';
import { namespaceKey, processesKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { seatsKey } from './to-format-3.js';

const POLL_MS = 200;

/**
 * Names the running processes of formats 1 and 2, which do not note themselves. Each subscribes to one channel, and renews
 * the leases of its consumers and writers. A killed process leaves its leases behind, so a lease counts only if it is
 * renewed while this watches.
 */
export async function unnotedProcesses(env: RedisEnv): Promise<string[]> {
  const { clock, timing } = env;
  const first = await liveLeases(env);
  const endsAt = clock.now() + timing.consumerHeartbeatMs + timing.reconnectBackoff.maxDelayMs;
  for (let leases = first; ; leases = await liveLeases(env)) {
    const subscribers = await describeSubscribers(env);
    const live = [...leases].filter(
      ([id, { record }]) => subscribers !== undefined || first.get(id)?.record !== record,
    );
    const names = [...new Set(live.map(([, { holder }]) => holder))];
    if (subscribers !== undefined && !live.some(([, { isProcess }]) => isProcess)) names.push(subscribers);
    if (names.length > 0 || leases.size === 0 || clock.now() >= endsAt) return names;
    await sleep(clock, POLL_MS);
  }
}

interface Lease {
  /** The stored value, whose last part is the lease's expiry time. */
  record: string;
  holder: string;
  /** The holder is named by its host and process ID. */
  isProcess: boolean;
}

async function liveLeases({ redis, registry, topics, namespace }: RedisEnv): Promise<Map<string, Lease>> {
  const fieldsOf = async (key: string) => Object.entries(await redis.use((client) => client.hgetall(key)));
  const leases = new Map<string, Lease>();
  for (const [group, { topics: read }] of await registry.list<GroupRecord>('group')) {
    for (const stream of await topics.recordedStreams(read)) {
      for (const [name, record] of await fieldsOf(groupKeys(stream, group).consumers))
        leases.set(name, { record, holder: processOf(name), isProcess: true });
    }
  }
  for (const projection of (await registry.list('projection')).keys()) {
    const holder = `the writer of projection "${projection}"`;
    for (const [field, record] of await fieldsOf(seatsKey(namespace, projection)))
      if (field.startsWith('lease ')) leases.set(`${projection} ${field}`, { record, holder, isProcess: false });
  }
  // Another process may have finished the migration meanwhile, and have leases of its own.
  const noted = new Set((await fieldsOf(processesKey(namespace))).map(([name]) => processOf(name)));
  const now = await redisTime(redis);
  return new Map(
    [...leases].filter(([, { record, holder }]) => Number(record.split(' ')[1]) > now && !noted.has(holder)),
  );
}

/** Redis tells how many listen on a channel, but not who, and its databases share their channels. */
function describeSubscribers({ redis, namespace }: RedisEnv): Promise<string | undefined> {
  const channel = namespaceKey(namespace, 'schedule');
  return redis.use(async (client) => {
    const node = primaryOf(client, channel);
    // The empty message only makes receivers check for schedules. PUBLISH also counts pattern subscribers, so PUBSUB
    // NUMSUB refines the count where the ACL allows it.
    const receivers = (await unlessRefused(node.publish(channel, ''))) ?? 0;
    const count = receivers && Number((await unlessRefused(node.pubsub('NUMSUB', channel)))?.[1] ?? receivers);
    if (count === 0) return undefined;
    const clients = await unlessRefused(node.client('LIST', 'TYPE', 'PUBSUB'));
    if (typeof clients !== 'string') return plural(count, 'connected pod');
    const here = Array.from(
      clients.matchAll(new RegExp(` addr=(\\S+) .* db=${node.options.db ?? 0} `, 'g')),
      ([, at]) => at,
    );
    if (here.length === 0) return undefined;
    return `${plural(count, 'connected pod')}, among the Redis clients at ${here.slice(0, 20).join(', ')}`;
  });
}

function unlessRefused<Reply>(command: Promise<Reply>): Promise<Reply | undefined> {
  return command.catch((error: unknown) =>
    ['NOPERM', 'ERR'].includes(replyCode(error) ?? '') ? undefined : Promise.reject(error),
  );
}
