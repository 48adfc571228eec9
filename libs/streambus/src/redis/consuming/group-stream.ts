import type { StreamEntry } from '../../core/events/entry.js';
import type { LogEntry } from '../../core/log/log.js';
import type { Connection, ScriptName } from '../connection/connection.js';
import { replyCode } from '../connection/redis-error.js';
import { entriesOf, type EntryBytes } from '../log/entries.js';
import type { Stream } from '../namespace/keys.js';
import { type GroupKeys, groupKeys } from './group-keys.js';

/** One group on one stream: the unit that every script of a group works on. */
export class GroupStream {
  readonly keys: GroupKeys;

  constructor(
    private readonly redis: Connection,
    readonly stream: Stream,
    readonly group: string,
  ) {
    this.keys = groupKeys(stream, group);
  }

  script<Reply>(name: ScriptName, request: object, ...lists: unknown[]): Promise<Reply> {
    const args = [{ group: this.group, ...request }, ...lists].map((value) => JSON.stringify(value));
    return this.redis.script<Reply>(name, this.keys.all, args);
  }

  /**
   * Reads with XREADGROUP. A deleted entry has no fields. A missing group gives no entries, and is created again after
   * the next exchange.
   */
  async read(consumer: string, count: number, from: string): Promise<LogEntry[]> {
    type Reply = [key: Buffer, entries: EntryBytes[]][] | null;
    const reply = await this.redis
      .callForBytes<Reply>(
        'XREADGROUP',
        'GROUP',
        this.group,
        consumer,
        'COUNT',
        count,
        'STREAMS',
        this.stream.key,
        from,
      )
      .catch((error: unknown) => (replyCode(error) === 'NOGROUP' ? null : Promise.reject(error)));
    return entriesOf(reply?.[0]?.[1] ?? []);
  }

  /** Reads entries by ID, leaving out any that the stream no longer has. */
  async entries(ids: readonly string[]): Promise<LogEntry[]> {
    const commands = ids.map((id) => ['xrange', this.stream.key, id, id]);
    const replies = await this.redis.use((client) => client.pipeline(commands).exec());
    return replies!.flatMap(([, found]) => ((found ?? []) as StreamEntry[]).map(([id, fields]) => ({ id, fields })));
  }

  /** For a script that answers with JSON. */
  async json<Reply>(name: ScriptName, request: object): Promise<Reply> {
    return JSON.parse(await this.script<string>(name, request)) as Reply;
  }
}
