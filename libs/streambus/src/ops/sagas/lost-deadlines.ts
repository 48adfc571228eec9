import type { StreamRef } from '../../core/log/log.js';
import { isSagaTopic } from '../../core/sagas/history.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { loseDeadlines } from '../../redis/sagas/operating.js';
import { readEntry } from '../topics/entries.js';

/** To call before a group is made to drop these entries, so that an instance knows of a deadline that will not fire. */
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
