import { processOf } from '../../core/background/process-name.js';
import { configError } from '../../core/errors.js';
import { FORMAT } from '../namespace/format.js';
import { processesKey, registryKey } from '../namespace/keys.js';
import { Registry } from '../namespace/registry.js';
import { Topics } from '../namespace/topics.js';
import type { RedisEnv } from '../redis-env.js';
import { toFormat3 } from './to-format-3.js';
import { unnotedProcesses } from './unnoted-processes.js';

/**
 * Brings a namespace that is older, or empty, to this release's format. Any number of processes may do so at once, and
 * one that is killed leaves it for the next. Fails with `INVALID_CONFIG` while a process of an older format runs.
 */
export async function migrate(busEnv: RedisEnv): Promise<void> {
  const { namespace, connections, logger } = busEnv;
  const redis = connections.open({ guarded: false });
  const registry = new Registry(redis, namespace, true);
  const env = { ...busEnv, redis, registry, topics: new Topics(registry, namespace) };
  const keys = [registryKey(namespace), processesKey(namespace)];
  try {
    refuseBeside(namespace, await unnotedProcesses(env));
    refuseBeside(namespace, (await redis.script<string[]>('migrating/begin', keys, [FORMAT])).map(processOf));
    const from = await registry.olderFormat();
    if (from === undefined) return;
    await toFormat3(env);
    await redis.script('migrating/end', [registryKey(namespace)], [FORMAT]);
    logger.info({ from, to: FORMAT }, 'The namespace has been migrated to the stored format of this release');
  } finally {
    redis.close();
  }
}

function refuseBeside(namespace: string, processes: readonly string[]): void {
  if (processes.length === 0) return;
  throw configError(
    'in-use',
    `Namespace "${namespace}" must be migrated to stored format ${FORMAT}, but an earlier release still runs on it: ${processes.join(', ')}. Stop every pod of that release, then start this one.`,
  );
}
