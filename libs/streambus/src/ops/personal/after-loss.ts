// An erasure and a subject's export must see all that there is, also just after Redis has lost data.
import { unlessAway } from '../../core/archiving/archive-access.js';
import type { Contents, StoredBuild } from '../../core/catalog/contents.js';
import { quote, StreamBusError } from '../../core/errors.js';
import { type TopicTypes, withLoaded } from '../../core/events/type-records.js';
import { AUDIT_TOPIC } from '../../core/reporting/audit.js';
import { sleep } from '../../core/time/clock.js';
import { archivedStreams } from '../../redis/archiving/archiver.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { CatalogStore } from '../../redis/catalog/catalog-store.js';
import { RedisProjectionRecords } from '../../redis/projecting/records.js';

const POLL_MS = 100;

/** Names something of these builds that Redis has lost. Only a pod records it again, since the archive lacks it. */
type Lack = (env: BusEnv, builds: readonly StoredBuild[]) => Promise<string | undefined>;

/** Without its record, a type's personal data in plain text would not be found. */
export const personalType: Lack = async ({ registry }, builds) => {
  const recorded = await registry.list<TopicTypes>('types');
  const isKnown = (topic: string, type: string) => withLoaded(topic, recorded.get(topic))[type]?.personal;
  const lost = builds
    .flatMap(({ types }) => types)
    .find(({ topic, type, personal }) => personal?.length && !isKnown(topic, type));
  return lost && `which fields of ${quote(lost.type)} are personal`;
};

/** Without its place in each stream, an erasure would not wait for a projection. */
export const projectionPlace: Lack = async (env, builds) => {
  const running = builds.flatMap(({ readers }) => readers).filter(({ kind, runs }) => kind === 'projection' && runs);
  for (const name of new Set(running.map((reader) => reader.name))) {
    const records = new RedisProjectionRecords(env, name);
    const isKnown = (await records.recorded())?.store === 'memory' || (await records.needs.readers()).length > 0;
    if (!isKnown) return `how far projection "${name}" has come`;
  }
  return undefined;
};

/** Restores all archived streams, and waits until the pods have made up for each lack. Fails with `REDIS_BEHIND`. */
export async function awaitRecovery(env: BusEnv, lacks: readonly Lack[]): Promise<void> {
  const { archive, clock, timing, log } = env;
  if (!archive.given) return;
  const streams = (await archivedStreams(env)).filter(({ topic }) => topic.name !== AUDIT_TOPIC);
  await Promise.all(streams.map((stream) => unlessAway(log.align([stream]))));
  const catalog = new CatalogStore(env);
  await catalog.align();
  for (const deadline = clock.now() + 3 * timing.silenceMs; ; await sleep(clock, POLL_MS)) {
    const builds = currentBuilds(await catalog.read());
    const lost = (await Promise.all(lacks.map((lack) => lack(env, builds)))).find(Boolean);
    if (!lost) return;
    if (clock.now() >= deadline)
      throw new StreamBusError(
        'REDIS_BEHIND',
        `Redis does not know ${lost}, as after a loss of its data, so some personal data could be missed. Start or restart a pod, and try again.`,
      );
  }
}

/** Each service's running builds, or else its newest. */
function currentBuilds({ builds, retired }: Contents): StoredBuild[] {
  return builds.filter((build) => {
    const own = builds.filter(({ service }) => service === build.service);
    const isStopped = own.every(({ processes }) => processes.length === 0);
    return isStopped ? build === own[0] && !retired.has(build.service) : build.processes.length > 0;
  });
}
