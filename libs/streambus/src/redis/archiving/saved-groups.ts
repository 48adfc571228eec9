import { unlessAway } from '../../core/archiving/archive-access.js';
import type { BusEnv } from '../bus-env.js';
import { GroupStream } from '../consuming/group-stream.js';

/**
 * Restores every group that is behind its last save, or only the group `storedAs`, and returns their topics. Does
 * nothing if there is no archive or it is down, so an operator can still act on what Redis has.
 */
export async function restoreGroups(env: BusEnv, storedAs?: string): Promise<string[]> {
  return (env.archive.given && (await unlessAway(restoreSaved(env, storedAs)))) || [];
}

async function restoreSaved(
  { archive, groupSync, redis, topics }: BusEnv,
  storedAs: string | undefined,
): Promise<string[]> {
  const saved = (await archive.ask(({ groups }) => groups.list())).filter(({ name }) => name === (storedAs ?? name));
  await Promise.all(
    saved.map(async ({ topic, partition, name }) => {
      const stream = topics.streams(await topics.find(topic))[partition];
      if (stream) await groupSync.beforeJoining(new GroupStream(redis, stream, name));
    }),
  );
  return saved.map(({ topic }) => topic);
}
