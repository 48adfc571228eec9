import type { StreamRef } from '../../core/log/log.js';
import { isSagaTopic } from '../../core/sagas/history.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { loseDeadlines } from '../../redis/sagas/operating.js';
import { readEntry } from '../topics/entries.js';

/** Call before a group drops these entries, so that each instance records that its deadline will not fire. */
export async function noteLostDeadlines(
  env: BusEnv,
  stream: StreamRef,
  ids: readonly string[],
  how: 'skipped' | 'cancelled',
) {
  const { name } = stream.topic;
  if (isSagaTopic(name))
    await loseDeadlines(env, name, await Promise.all(ids.map((id) => readEntry(env, stream, id))), how);
}
