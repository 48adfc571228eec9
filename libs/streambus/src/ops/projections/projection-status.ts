import { lagOf } from '../../core/log/extent.js';
import { gaps, type Intervals } from '../../core/log/intervals.js';
import { firstAfter } from '../../core/log/stream-id.js';
import { findGeneration, readCatalog } from '../../core/projecting/catalog.js';
import { cursorOf, EMPTY_CHECKPOINT, readCheckpoint } from '../../core/projecting/checkpoint.js';
import { describeJob, type JobRecord, type ProjectionJob } from '../../core/projecting/jobs/job.js';
import { kindOf } from '../../core/projecting/jobs/kinds.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import type { Stall } from '../../core/projecting/stall.js';
import type { StoreKind } from '../../core/projecting/store.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RedisProjectionRecords } from '../../redis/projecting/records.js';

const RECENT_JOBS = 10;
/** A projection that follows live traffic is always a batch or so behind. */
const LIVE_LAG = 1_000;

/** How far a projection is in one stream. */
export interface ProjectionStreamStatus {
  /** `orders`, or `orders:3` with several partitions. */
  stream: string;
  /** The stream's oldest ID. Absent while the stream is empty. */
  first?: string;
  /** The stream's newest ID. Absent while the stream is empty. */
  last?: string;
  /** Live reading goes on after this ID. */
  position: string;
  /** The ranges of IDs that are applied, as `[from, to]` with both ends included. */
  covered: Intervals;
  /** The ranges that an operator has made the projection skip, and that it still lacks. Absent if there is none. */
  skipped?: Intervals;
  /** The number of entries after `position`. It may be an overestimate. */
  lag: number;
}

/** A projection's status. If several versions are deployed, that of the newest version that a process is running. */
export interface ProjectionStatus {
  name: string;
  /** The `version` of its class. */
  version: number;
  /** `'idle'` means that no process is running the projection. */
  state: 'live' | 'catching-up' | 'rebuilding' | 'stalled' | 'idle';
  /** Entries that it has yet to read. */
  lag: number;
  /** Where its documents are. */
  store: StoreKind;
  /** The generation that this version reads; each rebuild makes a new one. Absent until the projection has run. */
  generation?: number;
  /** The generation that a rollback would return to, if there is one. */
  previousGeneration?: number;
  /** Set if `repair` can be used: the projection is `perKey` and has no tables of its own. */
  repairable?: true;
  /** The number of entries skipped because they were not valid events. */
  invalid: number;
  /** Why it is stalled, or was when its last writer stopped. */
  error?: Stall;
  /** One for each partition of each topic that it reads. */
  streams: ProjectionStreamStatus[];
  /** Open jobs, oldest first, and then the latest that have ended, newest first. */
  jobs: ProjectionJob[];
}

/** The lease that status shows and jobs go to, and what is known of it. */
type ShownLease = Awaited<ReturnType<typeof readShownLease>>;

export async function readShownLease(env: BusEnv, name: string, record: ProjectionRecord) {
  const { leases, store } = new RedisProjectionRecords(env, name);
  const lease = (await leases.read()).leases.find(
    ({ writer, version }) => writer !== undefined || version === record.version,
  );
  const version = lease?.version ?? record.version;
  const shown = {
    ...lease?.report,
    lease: lease?.name ?? String(version),
    version,
    hasWriter: lease?.writer !== undefined,
  };
  if (record.store !== 'redis') return shown;
  // Read a Redis store directly, since it is slightly more current than the writer's report.

  const catalog = await readCatalog(store);
  const generation = findGeneration(catalog, version, 'active');
  const previous = findGeneration(catalog, version, 'previous')?.number;
  return {
    ...shown,
    generation,
    previous,
    checkpoint: generation && (await readCheckpoint(store, generation.number)),
  };
}

export async function listProjectionStatus(env: BusEnv): Promise<ProjectionStatus[]> {
  const records = await env.registry.list<ProjectionRecord>('projection');
  return Promise.all(Array.from(records, ([name, record]) => readStatus(env, name, record)));
}

export async function readStatus(env: BusEnv, name: string, record: ProjectionRecord): Promise<ProjectionStatus> {
  const records = new RedisProjectionRecords(env, name);
  const [shown, open, ended, all] = await Promise.all([
    readShownLease(env, name, record),
    records.jobs.open(),
    records.jobs.ended(RECENT_JOBS),
    env.topics.recordedStreams(record.topics),
  ]);
  const { version, generation, stall, checkpoint = EMPTY_CHECKPOINT } = shown;
  // The record also has the topics of other versions.
  const topics = new Set(Object.keys(checkpoint.streams).map((stream) => stream.split(':')[0]));
  const streams = await Promise.all(
    all
      .filter(({ topic }) => topics.size === 0 || topics.has(topic.name))
      .map(async (stream): Promise<ProjectionStreamStatus> => {
        const extent = await env.log.extent(stream);
        const cursor = cursorOf(checkpoint, stream.name);
        const hasMoved = cursor.position !== cursor.start;
        const skipped = hasMoved
          ? gaps(cursor.covered, [firstAfter(cursor.oldest ?? cursor.start), cursor.position])
          : [];
        const ends = extent.first !== undefined && { first: extent.first, last: extent.last };
        return {
          stream: stream.name,
          ...ends,
          position: cursor.position,
          covered: cursor.covered,
          ...(skipped.length > 0 && { skipped }),
          lag: lagOf(extent, cursor),
        };
      }),
  );
  const lag = streams.reduce((sum, stream) => sum + stream.lag, 0);
  const jobs = [...open.filter(({ id }) => !ended.some((job) => job.id === id)), ...ended];
  return {
    name,
    version,
    state: stateOf(shown, lag, open),
    lag,
    store: record.store,
    generation: generation?.number,
    previousGeneration: shown.previous,
    ...(record.repairable && { repairable: true }),
    invalid: checkpoint.invalid,
    error: stall,
    streams,
    jobs: jobs.filter((job) => !kindOf(job).unlisted).map(describeJob),
  };
}

function stateOf(
  { hasWriter, stall, generation, lease }: ShownLease,
  lag: number,
  open: JobRecord[],
): ProjectionStatus['state'] {
  if (!hasWriter) return 'idle';
  if (stall) return 'stalled';
  const switching = open.some((job) => job.lease === lease && kindOf(job).switches);
  if (switching || generation?.readable === false) return 'rebuilding';
  return generation?.ready && lag <= LIVE_LAG ? 'live' : 'catching-up';
}
