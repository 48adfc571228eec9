import { configError, quote, StreamBusError } from '../../core/errors.js';
import type { TopicRecord } from '../../core/topic.js';
import type { Connection } from '../connection/connection.js';
import { namespaceKey } from './keys.js';

/** The newest that this release reads. A namespace has format 2 only once it has an archived topic or personal data. */
const FORMAT_VERSION = 2;

export type RecordKind = 'topic' | 'group' | 'projection' | 'renamed' | 'store';

function formatFor(kind: RecordKind, record: unknown): number {
  return kind === 'store' || (kind === 'topic' && (record as TopicRecord | undefined)?.archive) ? 2 : 1;
}

/** What a namespace holds: one JSON record for each topic, group and projection. Reads refuse a newer format. */
export class Registry {
  private readonly key: string;

  constructor(
    private readonly redis: Connection,
    private readonly namespace: string,
  ) {
    this.key = namespaceKey(namespace, 'registry');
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
    this.checkFormat(fields.format);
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
      if (
        (await this.redis.script('registry-swap', [this.key], [formatFor(kind, next), field, before, after])) ===
        'swapped'
      )
        return next;
    }
  }

  private async readField(field: string): Promise<string | undefined> {
    const [format, json] = await this.redis.call<(string | null)[]>('HMGET', this.key, 'format', field);
    this.checkFormat(format);
    return json ?? undefined;
  }

  private checkFormat(format: string | null | undefined): void {
    if (Number(format ?? 1) <= FORMAT_VERSION) return;
    throw configError(
      'newer-format',
      `Namespace "${this.namespace}" is stored in format ${format}, and this release reads format ${FORMAT_VERSION}. Upgrade nestjs-streambus.`,
    );
  }
}
