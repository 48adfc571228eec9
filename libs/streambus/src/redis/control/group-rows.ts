import { pairsOf } from '../../core/events/entry.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';

type Row = Record<string, string | number>;

/** What XINFO GROUPS says of each group, read once for each stream. */
export class GroupRows {
  private readonly byStream = new Map<string, Promise<Map<unknown, Row>>>();

  constructor(private readonly redis: Connection) {}

  async of({ key }: Stream, group: string): Promise<Row | undefined> {
    if (!this.byStream.has(key)) this.byStream.set(key, this.read(key));
    return (await this.byStream.get(key)!).get(group);
  }

  private async read(key: string): Promise<Map<unknown, Row>> {
    // A stream that is missing has no rows, and any other failure meets the caller's next command too.
    const flat = await this.redis.call<string[][]>('XINFO', 'GROUPS', key).catch(() => []);
    const rows = flat.map((fields) => Object.fromEntries(pairsOf(fields).filter(([, value]) => value !== null)));
    return new Map(rows.map((row) => [row.name, row]));
  }
}
