import { unavailable } from '../../core/archiving/archive-access.js';
import { sharingDoubt, sharings } from '../../core/catalog/collisions.js';
import { hasCode } from '../../core/errors.js';
import { MAX_ID, timeOfId, ZERO_ID } from '../../core/log/stream-id.js';
import { keysUnavailable } from '../../core/personal/key-store-access.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { isSagaTopic } from '../../core/sagas/history.js';
import { waitsForArchive } from '../../core/topic.js';
import { within } from '../../core/time/clock.js';
import { readOutage } from '../../redis/archiving/outage-note.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { CatalogStore } from '../../redis/catalog/catalog-store.js';
import { redisTime } from '../../redis/connection/time.js';
import { readServerFacts, versionFault } from '../../redis/control/server-facts.js';
import { RedisLosses } from '../../redis/log/losses.js';
import { isRedisStore } from '../../redis/personal/key-store.js';
import { type BusStatus, readBusStatus } from '../bus-status.js';
import { readCatalog } from '../catalog/catalog.js';
import { ScheduleAdmin } from '../scheduling/schedule-admin.js';
import type { Facts } from './facts.js';
import type { Finding } from './finding.js';
import { readForeignEntries } from './foreign-entries.js';
import { largestHolders } from './memory-holders.js';
import { readFailing, readFirstDead, readSagas, readSkipped } from './reader-facts.js';
import { isNearlyFull } from './server-checks.js';

/** How long to wait for Postgres. Shorter than the timeout of a metrics scrape. */
const PATIENCE_MS = 2_500;

/** Reads the facts, and judges none. It fails only if Redis cannot be read at all. */
export async function gatherFacts(env: BusEnv): Promise<Facts> {
  const [servers, nowMs] = await Promise.all([readServerFacts(env.redis), redisTime(env.redis)]);
  const failed: Facts['failed'] = [];
  const empty: BusStatus = { namespace: env.namespace, topics: [], groups: [], projections: [] };
  if (servers.some(({ settings }) => versionFault(settings))) return { nowMs, servers, status: empty, failed };
  // Throws if the namespace has another stored format.
  await env.topics.list();

  async function attempt<Fact>(check: Finding['check'], reading: Promise<Fact>): Promise<Fact | undefined> {
    try {
      return await reading;
    } catch (error) {
      if (hasCode(error, 'REDIS_UNAVAILABLE', 'CLOSED')) throw error;
      failed.push({ check, error: describeFailure(error).message });
      return undefined;
    }
  }
  const soon = <Fact>(reading: Promise<Fact>) =>
    within(env.clock, PATIENCE_MS, reading, () => unavailable('it does not answer'));

  async function readFigures() {
    const status = await readBusStatus(env, async (part, rows) => (await attempt(part, rows)) ?? []);
    const [firstDueMs, failing, firstDead, skipped, uncopiedMs, services] = await Promise.all([
      attempt('schedules', readFirstDue(env, status.topics)),
      attempt('consumers', readFailing(env, status.groups)),
      attempt('dead-letters', readFirstDead(env, status.groups)),
      attempt('projections', readSkipped(env, status.projections)),
      attempt('archive', readUncopied(env, status.topics)),
      attempt(
        'services',
        readCatalog(env).then((catalog) => catalog.services),
      ),
    ]);
    return { status, firstDueMs, failing, firstDead, skipped, uncopiedMs, services };
  }
  const isFull = servers.some(({ settings }) => isNearlyFull(settings));
  const [figures, largest, shared, sagas, foreign, losses, archive, keysFault] = await Promise.all([
    readFigures(),
    isFull ? attempt('memory', largestHolders(env)) : undefined,
    attempt('services', readSharings(env)),
    attempt('sagas', env.archive.given ? soon(readSagas(env)) : readSagas(env)),
    attempt('foreign-entries', readForeignEntries(env)),
    attempt('backwards', new RedisLosses(env).list()),
    attempt('archive', readArchive(env, soon)),
    attempt('keys', readKeysFault(env)),
  ]);
  return { nowMs, servers, failed, ...figures, largest, sharings: shared, sagas, foreign, losses, archive, keysFault };
}

async function readArchive(
  env: BusEnv,
  soon: <Fact>(reading: Promise<Fact>) => Promise<Fact>,
): Promise<Facts['archive']> {
  const { archive, topics } = env;
  const noted = await readOutage(env);
  const facts = { given: archive.given, outage: noted?.error, sinceMs: noted?.sinceMs, unrecorded: [] };
  if (!archive.given) return facts;
  try {
    const stored = new Set((await soon(archive.ask(({ streams }) => streams.list()))).map(({ topic }) => topic));
    for (const { name } of await topics.list()) stored.delete(name);
    return { ...facts, unrecorded: [...stored] };
  } catch (error) {
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
    return { ...facts, outage: error.message };
  }
}

async function readUncopied(env: BusEnv, topics: BusStatus['topics']): Promise<Map<string, number>> {
  const names = topics.filter(({ archive }) => archive?.lag).map(({ name }) => name);
  const oldest = new Map<string, number>();
  for (const stream of names.length > 0 ? await env.topics.recordedStreams(names) : []) {
    const after = (await env.recent.extent(stream)).archive?.through ?? ZERO_ID;
    const [next] = (await env.recent.page(stream, { after, to: MAX_ID, count: 1, bytes: 1 })).entries;
    const { name } = stream.topic;
    if (next) oldest.set(name, Math.min(oldest.get(name) ?? Infinity, timeOfId(next.id)));
  }
  return oldest;
}

/** Leaves out sagas' deadlines and an unreachable archive, which have findings of their own. */
async function readFirstDue(env: BusEnv, topics: BusStatus['topics']): Promise<Map<string, number>> {
  const first = new Map<string, number>();
  for (const { name, scheduled, options, archive } of topics) {
    const isOutOfReach = waitsForArchive(options) && (!env.archive.given || archive?.fault !== undefined);
    if (scheduled === 0 || isSagaTopic(name) || isOutOfReach) continue;
    const [next] = (await new ScheduleAdmin(env).list({ topic: name, limit: 1 })).items;
    if (next) first.set(name, Date.parse(next.dueAt));
  }
  return first;
}

async function readKeysFault({ personal, registry, clock }: BusEnv): Promise<string | undefined> {
  if (!personal.given) {
    const recorded = await registry.read<{ id: string }>('store', 'keys');
    if (!recorded || isRedisStore(recorded.id)) return undefined;
    throw new Error('Give StreamBusModule the "personalData" option, or the CLI --keys URL.');
  }
  const asking = personal.keys.store.ask((store) => store.identity());
  return within(clock, PATIENCE_MS, asking, () => keysUnavailable('it does not answer')).then(
    () => undefined,
    (error: unknown) => describeFailure(error).message,
  );
}

/** Readers that two applications may be sharing by mistake. */
async function readSharings(env: BusEnv): Promise<Facts['sharings']> {
  const contents = await new CatalogStore(env).read();
  const live = contents.builds.filter(({ processes }) => processes.length > 0);
  return live
    .flatMap((build, place) => sharings(build.service, build, { ...contents, builds: live.slice(place + 1) }))
    .map(sharingDoubt);
}
