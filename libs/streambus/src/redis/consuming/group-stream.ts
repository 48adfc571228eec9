import type { Connection, ScriptName } from '../connection/connection.js';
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

  script<Reply>(name: ScriptName, request: object): Promise<Reply> {
    return this.redis.script<Reply>(name, this.keys.all, [JSON.stringify({ group: this.group, ...request })]);
  }

  /** For a script that answers with JSON. */
  async json<Reply>(name: ScriptName, request: object): Promise<Reply> {
    return JSON.parse(await this.script<string>(name, request)) as Reply;
  }
}
