import { configError } from '../../core/errors.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { migrate } from '../../redis/migrating/migrate.js';
import { isRedisStore, RedisKeyStore } from '../../redis/personal/key-store.js';
import { otherStore, StoreRecord } from '../../redis/personal/store-record.js';
import { counting, recorded } from '../audit/recorded.js';

/** What one call of `moveKeys` has moved. */
export interface MoveKeysResult {
  /** The number of keys that still decrypt their subjects' data. */
  keys: number;
  /** The number of records of destroyed keys. */
  erased: number;
}

/** Closes the store in Redis, and deletes each key there once the bus's own store has committed it. */
export async function moveKeys(env: BusEnv): Promise<MoveKeysResult> {
  const { store } = env.personal.keys;
  const { id } = await store.ask((keys) => keys.identity());
  if (isRedisStore(id))
    throw configError('bad-option', 'Keys move from Redis to Postgres. Give postgresKeyStore(pool), or --keys URL.');
  const source = new RedisKeyStore(env);
  if (!(await source.exists())) return { keys: 0, erased: 0 };

  // Migrate here, since a boot can migrate only after the move. This also locks out older releases, which would keep
  // using the closed store.
  if ((await env.registry.olderFormat()) !== undefined) await migrate(env);
  const change = { action: 'moveKeys', target: 'namespace' };
  return recorded(
    env,
    change,
    counting(
      () => move(env, source, id),
      ({ keys, erased }) => keys + erased,
    ),
  );
}

async function move(env: BusEnv, source: RedisKeyStore, id: string): Promise<MoveKeysResult> {
  const [{ store }, moved] = [env.personal.keys, { keys: 0, erased: 0 }];
  const record = new StoreRecord(env, env.archive.given);
  const assertTarget = (found = id) => {
    if (found !== id && !isRedisStore(found)) throw otherStore(env.namespace, found, id);
  };
  assertTarget(await record.read());
  assertTarget(await source.handOver(id, []));

  // A scan may miss fields across a failover.
  while (await source.holdsKeys()) {
    for await (const { fields, keys } of source.pages()) {
      if (keys.length > 0) await store.ask((target) => target.adopt!(keys));
      assertTarget(await source.handOver(id, fields));
      for (const { secret } of keys) moved[secret ? 'keys' : 'erased']++;
    }
  }
  await record.claim(id, { moving: true });
  return moved;
}
