import { configError } from '../../core/errors.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { GroupRecord } from '../../redis/consuming/group-record.js';
import { disown } from '../catalog/services.js';
import { streamsListing } from './backfill.js';
import type { RecordedGroup } from './recorded-group.js';

/** Takes a type off a group's list. With the last type of a topic, the group leaves that topic. */
export async function removeType(env: BusEnv, group: RecordedGroup, type: string): Promise<void> {
  const targets = await streamsListing(group, type);
  for (const topic of new Set(targets.map(({ stream }) => stream.topic.name))) {
    const own = targets.filter(({ stream }) => stream.topic.name === topic);
    if ((await own[0]!.types()).length === 1) {
      await removeTopics(env, group, [topic]);
      continue;
    }
    for (const target of own) await target.removeType(type);
  }
}

/** Removes all that a group has on these topics. Fails with `INVALID_CONFIG` while a process reads one. */
export async function removeTopics(env: BusEnv, group: RecordedGroup, topics: readonly string[]): Promise<void> {
  const targets = group.targets.filter(({ stream }) => topics.includes(stream.topic.name));
  for (const dryRun of [true, false]) {
    for (const target of targets) {
      if (await target.remove({ dryRun })) continue;
      throw configError(
        'in-use',
        `A process still reads "${target.stream.topic.name}" for group "${group.name}". Deploy without its handlers first; a killed process counts until its lease ends.`,
      );
    }
  }
  if (targets.length === group.targets.length)
    await Promise.all([group.flow.remove(), disown(env, `group:${group.storedAs}`)]);
  // Last, so that a removal that was cut short can be run again.
  await env.registry.update<GroupRecord, GroupRecord | undefined>('group', group.storedAs, (record) => {
    const left = record?.topics.filter((topic) => !topics.includes(topic)) ?? [];
    return record && left.length > 0 ? { ...record, topics: left } : undefined;
  });
}
