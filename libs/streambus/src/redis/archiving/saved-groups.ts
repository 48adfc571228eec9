import { hasCode } from '../../core/errors.js';
import type { BusEnv } from '../bus-env.js';
import { GroupStream } from '../consuming/group-stream.js';

/**
 * Restores the groups that are behind their last save, or only the one stored under this name. Gives the topics on which
 * they are saved. Without an archive, or while it is away, it does nothing: an operator can still act on what Redis has.
 */
export async function restoreGroups(env: BusEnv, storedAs?: string): Promise<string[]> {
  const { archive, groupSync, redis, topics } = env;
  if (!archive.given) return [];
  try {
    const saved = (await archive.ask(({ groups }) => groups.list())).filter(({ name }) => name === (storedAs ?? name));
    await Promise.all(
      saved.map(async ({ topic, partition, name }) => {
        const stream = topics.streams(await topics.find(topic))[partition];
        if (stream) await groupSync.beforeJoining(new GroupStream(redis, stream, name));
      }),
    );
    return saved.map(({ topic }) => topic);
  } catch (error) {
    if (hasCode(error, 'ARCHIVE_UNAVAILABLE', 'HISTORY_TRIMMED')) return [];
    throw error;
  }
}
