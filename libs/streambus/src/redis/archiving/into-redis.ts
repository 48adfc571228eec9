import { entryFields } from '../../core/events/entry.js';
import type { LogEntry } from '../../core/log/log.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import { joinTexts } from '../publishing/append-batch.js';

/** Entries that the archive has committed, as lua/archiving/copy.lua takes them. */
export class Copy {
  private readonly texts: string[] = [];
  private entries = 0;
  private readonly dedups: string[] = [];
  private readonly onces: string[] = [];

  /** The entries follow the ID `after`. `before` is how many entries the archive had up to that ID. */
  constructor(
    private readonly after: string,
    private readonly before: number,
  ) {}

  add(id: string, type: string, data: string, key: string, version: string, meta: string): void {
    this.entries++;
    this.texts.push(id, type, data, key, version, meta);
  }

  /** Adds an entry with arbitrary fields, such as one that another program has written. */
  addWhole({ id, fields }: LogEntry): void {
    this.add(id, '', JSON.stringify(fields), '', '', '');
  }

  addStored(entry: LogEntry): void {
    const { id, fields } = entry;
    const [key, version] = fields[4] === 'key' ? [fields[5]!, fields[7]] : [];
    const [type = '', data = '', meta] = [fields[1], fields[3], fields[key === undefined ? 5 : 9]];
    const usual = entryFields(type, data, key, version, meta);
    const isOwn = usual.length === fields.length && usual.every((text, place) => text && text === fields[place]);
    if (isOwn) this.add(id, type, data, key ?? '', version ?? '', meta ?? '');
    else this.addWhole(entry);
  }

  addRecord(hash: 'dedup' | 'once', field: string, record: string): void {
    (hash === 'dedup' ? this.dedups : this.onces).push(field, record);
  }

  async send(redis: Connection, stream: Stream): Promise<'copied' | 'behind' | 'diverged'> {
    const { after, before, entries, dedups } = this;
    const { length: texts, joined } = joinTexts(this.texts.concat(dedups, this.onces));
    const keys = [stream.key, stream.index, stream.dedup, stream.once, stream.meta, stream.inbox];
    const args = [JSON.stringify({ after, before, entries, dedups: dedups.length / 2, texts }), joined];
    for (;;) {
      const outcome = await redis.script<'copied' | 'behind' | 'diverged' | 'again'>('archiving/copy', keys, args);
      if (outcome !== 'again') return outcome;
    }
  }
}
