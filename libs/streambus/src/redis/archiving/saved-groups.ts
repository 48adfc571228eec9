import { unlessAway } from '../../core/archiving/archive-access.js';
import type { BusEnv } from '../bus-env.js';
import { GroupStream } from '../consuming/group-stream.js';

/**
 * Restores a group if it is behind its last save, and returns its topics. Does nothing if the archive is down, so an
 * operator can still act on what Redis has.
 */
export async function tryRestoringGroup(env: BusEnv, storedAs: string): Promise<string[]> {
  return (await unlessAway(restoreGroups(env, storedAs))) ?? [];
}

/** Restores every group that is behind its last save, or only the group `storedAs`, and returns their topics. */
export async function restoreGroups(
  { archive, groupSync, redis, topics }: BusEnv,
  storedAs?: string,
): Promise<string[]> {
  if (!archive.given) return [];
  const saved = (await archive.ask(({ groups }) => groups.list())).filter(({ name }) => name === (storedAs ?? name));
  await Promise.all(
    saved.map(async ({ topic, partition, name }) => {
      const stream = topics.streams(await topics.find(topic))[partition];
      if (stream) await groupSync.beforeJoining(new GroupStream(redis, stream, name));
    }),
  );
  return saved.map(({ topic }) => topic);
}
