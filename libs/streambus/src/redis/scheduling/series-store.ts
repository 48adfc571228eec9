import { unavailable, unlessAway } from '../../core/archiving/archive-access.js';
import { pairsOf } from '../../core/events/entry.js';
import { parseSeries, removeSeries, type SeriesClaim, type SeriesStore } from '../../core/scheduling/repeater.js';
import { dueMsOf, followedBy, replacedAt, type Series } from '../../core/scheduling/series.js';
import { within } from '../../core/time/clock.js';
import { waitsForArchive } from '../../core/topic.js';
import { namespaceKey } from '../namespace/keys.js';
import type { ArchiveEnv } from '../archiving/archive-env.js';

const ARCHIVE_PATIENCE_MS = 500;

/** The namespace's recurring events, and their turns. */
export class RedisSeriesStore implements SeriesStore {
  readonly kind = 'redis';
  readonly losesTies = true;
  private readonly records: string;
  private readonly turns: string;

  constructor(private readonly env: ArchiveEnv) {
    this.records = namespaceKey(env.namespace, '{series}');
    this.turns = `${this.records}:next`;
  }

  async get(name: string): Promise<string | undefined> {
    return (await this.env.redis.call<string | null>('HGET', this.records, name)) ?? undefined;
  }

  async swap(...[name, expected, next]: Parameters<SeriesStore['swap']>): Promise<boolean> {
    const args = [name, expected ?? '', next?.json ?? '', next?.turnMs ?? 0];
    return (await this.env.redis.script('scheduling/swap-series', [this.records, this.turns], args)) === 1;
  }

  async firstTurnMs(): Promise<number> {
    const [, turnMs] = await this.env.redis.call<string[]>('ZRANGE', this.turns, 0, 0, 'WITHSCORES');
    return Number(turnMs ?? Infinity);
  }

  async claim({ now, untilMs, limit }: SeriesClaim): Promise<[name: string, json: string][]> {
    const keys = [this.records, this.turns];
    return pairsOf(await this.env.redis.script<string[]>('scheduling/claim-series', keys, [now, untilMs, limit]));
  }

  async all(): Promise<[name: string, series: Series][]> {
    const records = Object.entries(await this.env.redis.use((client) => client.hgetall(this.records)));
    return parseAll(records);
  }

  /** An old backup can bring back a series of a topic that the archive has taken over since. */
  async hasMoved({ event: { topic } }: Series): Promise<boolean> {
    const { archive, topics } = this.env;
    const known = topics.peek(topic);
    if (!archive.given || (known && !waitsForArchive(known))) return false;
    const listing = archive.ask(({ streams }) => streams.list());
    const stored = await (known ? listing : this.unlessSlow(listing));
    const first = stored?.find((stream) => stream.topic === topic && stream.partition === 0);
    return first !== undefined && first.copiedAfter === undefined;
  }

  async elsewhere(name: string): Promise<string | undefined> {
    return this.env.archive.given ? this.unlessSlow(new ArchivedSeriesStore(this.env).get(name)) : undefined;
  }

  /** An outage of the archive must not hold up a topic that does not need it. */
  private unlessSlow<Result>(asking: Promise<Result>): Promise<Result | undefined> {
    return unlessAway(within(this.env.clock, ARCHIVE_PATIENCE_MS, asking, () => unavailable('it is slow')));
  }
}

/** The recurring events of topics with `archive: true`. */
export class ArchivedSeriesStore implements SeriesStore {
  readonly kind = 'archive';

  constructor(private readonly env: ArchiveEnv) {}

  get(name: string): Promise<string | undefined> {
    return this.env.archive.ask(({ records }) => records.get('series', name));
  }

  swap(...[name, expected, next]: Parameters<SeriesStore['swap']>): Promise<boolean> {
    const record = next && { json: next.json, dueMs: next.turnMs };
    return this.env.archive.ask(({ records }) => records.swap('series', name, expected, record));
  }

  firstTurnMs(): Promise<number> {
    return this.env.archive.ask(({ records }) => records.firstDueMs('series'));
  }

  claim(claim: SeriesClaim): Promise<[name: string, json: string][]> {
    return this.env.archive.ask(({ records }) => records.claim('series', claim));
  }

  async all(): Promise<[name: string, series: Series][]> {
    return parseAll(await this.env.archive.ask(({ records }) => records.list('series')));
  }

  elsewhere(name: string): Promise<string | undefined> {
    return new RedisSeriesStore(this.env).get(name);
  }
}

/** The stores for recurring events: Redis, and the archive if there is one. */
export function seriesStoresOf(env: ArchiveEnv): (RedisSeriesStore | ArchivedSeriesStore)[] {
  return [new RedisSeriesStore(env), ...(env.archive.given ? [new ArchivedSeriesStore(env)] : [])];
}

/** For a topic that the archive takes over. */
export async function moveSeriesToArchive(env: ArchiveEnv, topic: string): Promise<void> {
  const [inRedis, archived] = [new RedisSeriesStore(env), new ArchivedSeriesStore(env)];
  for (const [name, series] of await inRedis.all()) {
    if (series.event.topic !== topic) continue;
    for (let isStored = false; !isStored;) {
      const json = await archived.get(name);
      const own = json === undefined ? undefined : parseSeries(json);
      if (own?.nextMs !== undefined && replacedAt(own, series) === undefined) break;
      const next = own ? followedBy(own, series) : series;
      isStored = await archived.swap(name, json, { json: JSON.stringify(next), turnMs: dueMsOf(next) });
    }
    await removeSeries(inRedis, name);
  }
}

/** Removes a series from both stores, each step through `retry`. Says whether there was one. */
export async function stopSeries(
  env: ArchiveEnv,
  name: string,
  retry = <Result>(step: () => Promise<Result>) => step(),
): Promise<boolean> {
  const [inRedis, archived] = seriesStoresOf(env);
  let removed = false;
  // The archive is first, since it may have a series that only the one in Redis keeps from running. It is also last,
  // since it may be taking the topic over.
  for (const store of [archived, inRedis, archived])
    if (store && (await retry(() => removeSeries(store, name)))) removed = true;
  if (!removed) await retry(() => assertSeesAllSeries(env));
  return removed;
}

/** Fails with `INVALID_CONFIG` if some may be in an archive that this process was not given. */
export async function assertSeesAllSeries({ archive, topics }: ArchiveEnv): Promise<void> {
  if (!archive.given && (await topics.list()).some(waitsForArchive)) await archive.ask(async () => {});
}

function parseAll(records: Iterable<[string, string]>): [string, Series][] {
  return Array.from(records, ([name, json]) => [name, parseSeries(json)]);
}
