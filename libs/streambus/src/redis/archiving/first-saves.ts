import { unlessAway } from '../../core/archiving/archive-access.js';
import type { Activity } from '../../core/background/activity.js';
import { readCatalog } from '../../core/projecting/catalog.js';
import { saveOutline } from '../../core/projecting/generations.js';
import { isUnsaved } from '../../core/projecting/outline.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import { sleep } from '../../core/time/clock.js';
import type { BusEnv } from '../bus-env.js';
import type { GroupRecord } from '../consuming/group-record.js';
import { GroupStream } from '../consuming/group-stream.js';
import type { Stream } from '../namespace/keys.js';
import { RedisProjectionRecords } from '../projecting/records.js';
import { archivedAmong } from './archiver.js';

/** Every running process reads the topics' records within this many of its polls. */
const POLLS_TO_SPREAD = 1.5;

/**
 * Ends a boot by saving the readers that the archive lacks, of whichever service. After a loss of Redis they would
 * begin anew, without their places and without what an operator has skipped.
 */
export function firstSaves(env: BusEnv): Activity {
  const { topics, clock, timing } = env;
  return {
    name: 'archived readers',
    async prepare() {
      // An outage of the archive holds up only the boot that has archived a topic.
      if (!topics.hasRaisedArchive) return unlessAway(saveReaders(env));
      // A process that does not know of the archive yet would take an emptied Redis for a topic without events.
      await sleep(clock, POLLS_TO_SPREAD * timing.registryPollMs);
      await saveReaders(env);
      topics.hasRaisedArchive = false;
    },
  };
}

async function saveReaders(env: BusEnv): Promise<void> {
  const streams = archivedAmong(env, env.topics.used());
  if (streams.length > 0) await Promise.all([saveGroups(env, streams), saveOutlines(env, streams)]);
}

async function saveGroups({ archive, groupSync, redis, registry }: BusEnv, streams: Stream[]): Promise<void> {
  const saved = await archive.ask(({ groups }) => groups.list());
  const known = new Set(saved.map(({ topic, partition, name }) => `${topic}:${partition} ${name}`));
  for (const [name, record] of await registry.list<GroupRecord>('group')) {
    const unsaved = streams.filter(
      ({ topic, partition }) => record.topics.includes(topic.name) && !known.has(`${topic.name}:${partition} ${name}`),
    );
    await Promise.all(unsaved.map((stream) => groupSync.save(new GroupStream(redis, stream, name), record)));
  }
}

async function saveOutlines(env: BusEnv, streams: Stream[]): Promise<void> {
  for (const [name, { store, topics }] of await env.registry.list<ProjectionRecord>('projection')) {
    if (store !== 'redis' || !streams.some(({ topic }) => topics.includes(topic.name))) continue;
    const records = new RedisProjectionRecords(env, name);
    for (const generation of (await readCatalog(records.store)).generations) {
      if (generation.role === 'active' && isUnsaved(generation, await records.outlines!.read(generation.version)))
        await saveOutline(records, generation);
    }
  }
}
