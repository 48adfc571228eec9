import { quote, StreamBusError } from '../../core/errors.js';
import type { Connection } from '../connection/connection.js';
import { FORMAT, newerFormatError, olderFormatError, olderFormat, type StoredFormat } from './format.js';
import { registryKey } from './keys.js';

export type RecordKind = 'topic' | 'group' | 'projection' | 'store' | 'types';

/** What a namespace holds: one JSON record for each topic, group and projection. Reads refuse another format. */
export class Registry {
  private readonly key: string;

  constructor(
    private readonly redis: Connection,
    private readonly namespace: string,
    /** For a migration, and for `streambus check`, which runs before one. */
    private readonly readsOlder = false,
  ) {
    this.key = registryKey(namespace);
  }

  async read<Value>(kind: RecordKind, name: string): Promise<Value | undefined> {
    const json = await this.readField(`${kind}:${name}`);
    return json === undefined ? undefined : (JSON.parse(json) as Value);
  }

  /** Like `read`, but fails with `NOT_FOUND`, naming the records that there are. */
  async find<Value>(kind: RecordKind, name: string): Promise<Value> {
    const record = await this.read<Value>(kind, name);
    if (record) return record;
    const names = [...(await this.list(kind)).keys()].join(', ') || 'none';
    throw new StreamBusError(
      'NOT_FOUND',
      `Namespace "${this.namespace}" has no ${kind} ${quote(String(name))}. Its ${kind}s: ${names}.`,
    );
  }

  /** By name, in alphabetical order. */
  async list<Value>(kind: RecordKind): Promise<Map<string, Value>> {
    const fields = await this.redis.use((client) => client.hgetall(this.key));
    this.checkFormat(fields);
    const names = Object.keys(fields).filter((field) => field.startsWith(`${kind}:`));
    return new Map(
      names.toSorted().map((field) => [field.slice(kind.length + 1), JSON.parse(fields[field]!) as Value]),
    );
  }

  /** Stores what `change` makes of the record; undefined removes it. `change` runs again if another process came between. */
  async update<Value, Next extends Value | undefined = Value>(
    kind: RecordKind,
    name: string,
    change: (current: Value | undefined) => Next | Promise<Next>,
  ): Promise<Next> {
    const field = `${kind}:${name}`;
    for (;;) {
      const before = (await this.readField(field)) ?? '';
      const next = await change(before === '' ? undefined : (JSON.parse(before) as Value));
      const after = next === undefined ? '' : JSON.stringify(next);
      if (after === before) return next;
      if ((await this.redis.script('namespace/swap-record', [this.key], [FORMAT, field, before, after])) === 'swapped')
        return next;
    }
  }

  /** The format from which the namespace has yet to be migrated, if there is one. */
  async olderFormat(): Promise<number | undefined> {
    const [format, migratingFrom] = await this.fields('format', 'migratingFrom');
    return olderFormat({ format, migratingFrom });
  }

  private async readField(field: string): Promise<string | undefined> {
    const [format, migratingFrom, json] = await this.fields('format', 'migratingFrom', field);
    this.checkFormat({ format, migratingFrom });
    return json ?? undefined;
  }

  private fields(...names: string[]): Promise<(string | null)[]> {
    return this.redis.call('HMGET', this.key, ...names);
  }

  private checkFormat(stored: StoredFormat): void {
    const newer = newerFormatError(this.namespace, stored);
    if (newer) throw newer;
    const older = olderFormat(stored);
    if (older !== undefined && !this.readsOlder) throw olderFormatError(this.namespace, older);
  }
}
