import type { StreamEntry } from '../../core/events/entry.js';
import type { Extent } from '../../core/log/extent.js';
import {
  type KeyPage,
  type KeyPageOptions,
  type Log,
  type LogQuery,
  type Page,
  queryOfKey,
  type StreamRef,
  type Watch,
} from '../../core/log/log.js';
import { compareIds } from '../../core/log/stream-id.js';
import { type Bodies, fieldsOf } from './bodies.js';
import type { Argument, Connection } from '../connection/connection.js';
import { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { BacklogReader } from './backlog-reader.js';
import { KeyPageReader } from './key-pages.js';
import { RangeReader } from './range-reader.js';
import { RedisWatch } from './redis-watch.js';
import { Sharding } from './sharding.js';

/** What Redis holds of each topic. */
export class RedisLog implements Log {
  /** Pages are read ahead, and would hold up the commands of the shared connection. */
  private readonly paging: Connection;
  private readonly backlog: BacklogReader;
  private readonly sharding: Sharding;
  private readonly keyPages: KeyPageReader;

  constructor(private readonly env: RedisEnv) {
    this.paging = env.connections.open();
    this.backlog = new BacklogReader(new RangeReader(env.connections, this.paging));
    this.keyPages = new KeyPageReader(env.redis);
    this.sharding = new Sharding(env.redis);
  }

  async streams(topic: string): Promise<StreamRef[]> {
    const { topics } = this.env;
    return topics.streams(await topics.resolve(topic));
  }

  async extent(stream: StreamRef): Promise<Extent> {
    return (await this.read(this.env.redis, stream, [])).extent;
  }

  async page(stream: StreamRef, query: LogQuery): Promise<Page> {
    const { after, to, count, bytes } = query;
    const { key } = Stream.of(this.env.namespace, stream);
    const first = await this.backlog.read(key, query);
    const [start, end] = [first.entries[0]?.id, first.entries.at(-1)?.id ?? after];
    let page = await this.read(this.paging, stream, [end, to, count - first.entries.length, bytes - first.bytes]);
    // The extent was read after those entries. If any have been removed since, read again so that the two agree.
    if (start && !holdsAllAfter(page.extent, after))
      page = await this.read(this.paging, stream, [after, to, count, bytes]);
    else page.entries = first.entries.concat(page.entries);
    this.backlog.saw(key, page);
    return page;
  }

  async entry(stream: StreamRef, id: string): Promise<string[] | undefined> {
    const { redis, namespace } = this.env;
    const [entry] = await redis.call<StreamEntry[]>('XRANGE', Stream.of(namespace, stream).key, id, id);
    return entry?.[1];
  }

  async keyPage(topic: string, key: string, options: KeyPageOptions = {}): Promise<KeyPage> {
    const stream = await this.env.topics.streamOfKey(topic, key);
    return this.keyPages.read(stream, queryOfKey(key, options));
  }

  /** Redis alone has nothing to compare with. */
  async align(): Promise<void> {}

  async shardOf(stream: StreamRef): Promise<string> {
    return (await this.sharding.isSharded()) ? stream.name : '';
  }

  watch(): Watch {
    return new RedisWatch(this.env, this.sharding);
  }

  private async read(redis: Connection, stream: StreamRef, args: Argument[]): Promise<Page> {
    const { key, meta, inbox } = Stream.of(this.env.namespace, stream);
    const [json, bodies] = await redis.script<[string, Bodies]>('log/page', [key, meta], args);
    type Reply = Omit<Page, 'entries'> & { ids?: string[]; uncommitted?: true };
    const { ids = [], ended, extent, uncommitted } = JSON.parse(json) as Reply;
    if (uncommitted)
      return redis.script('archiving/set-aside', [key, meta, inbox]).then(() => this.read(redis, stream, args));
    return { entries: fieldsOf(bodies).map((fields, place) => ({ id: ids[place]!, fields })), ended, extent };
  }
}

function holdsAllAfter(extent: Extent, position: string): boolean {
  const { first, deleted, trimmedThrough } = extent;
  const reachesBack =
    first !== undefined &&
    (compareIds(first, position) <= 0 ||
      (trimmedThrough === position && extent.added - extent.trimmed === extent.length));
  return reachesBack && compareIds(deleted, position) <= 0;
}
