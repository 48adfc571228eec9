import type { Archive, ArchiveStore, AsOf } from '../../core/archiving/ports.js';
import type { KeyPagesQuery, LogEntry, LogQuery, Page, StreamRef } from '../../core/log/log.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import { parseOptions } from '../../core/options.js';
import type { StoreSource } from '../../core/store-source.js';
import type { Topic } from '../../core/topic.js';
import {
  type Database,
  openDatabase,
  type PostgresOptions,
  postgresOptionsSchema,
  type PostgresSource,
} from '../database.js';
import { locate, migrate } from '../migrations.js';
import { archiveTables } from './archive-tables.js';
import { PostgresGroups } from './groups.js';
import { PostgresInstances } from './instances.js';
import { KeyPages } from './key-pages.js';
import { PostgresRecords } from './records.js';
import { boundOf, type EntryRow, fieldsOfRow, SEPARATOR, storedText, textOf } from './rows.js';
import { PostgresSchedules } from './schedules.js';
import * as sql from './statements.js';
import { PostgresStreams } from './streams.js';
import { Tables } from './tables.js';

class PostgresArchive implements ArchiveStore {
  readonly streams: PostgresStreams;
  readonly schedules: PostgresSchedules;
  readonly instances: PostgresInstances;
  readonly groups: PostgresGroups;
  readonly records: PostgresRecords;
  private readonly pages: KeyPages;

  constructor(
    private readonly tables: Tables,
    private readonly createTables: boolean,
  ) {
    this.streams = new PostgresStreams(tables);
    this.schedules = new PostgresSchedules(tables);
    this.instances = new PostgresInstances(tables);
    this.groups = new PostgresGroups(tables);
    this.records = new PostgresRecords(tables);
    this.pages = new KeyPages(tables);
  }

  async prepare(inspects: boolean): Promise<void> {
    const { database } = this.tables;
    await (inspects ? locate(database, archiveTables) : migrate(database, archiveTables, this.createTables));
    await database.learnIsolation();
  }

  disconnect(): void {
    this.tables.database.disconnect();
  }

  async page(stream: StreamRef, { after, to, count, bytes }: LogQuery): Promise<AsOf<Omit<Page, 'extent'>>> {
    const { entries, through } = await this.entries(sql.PAGE, stream, ...boundOf(to), ...boundOf(after), count, bytes);
    const last = entries.at(-1)?.id;
    // A short page may have been cut by the byte limit, so its length does not show that the stream has ended.
    return { entries, ended: last === undefined || last === to || last === through, through };
  }

  async find(stream: StreamRef, ids: readonly string[], bytes: number): Promise<LogEntry[]> {
    const parts = [0, 1].map((part) => ids.map((id) => boundOf(id)[part]).join(SEPARATOR));
    return (await this.entries(sql.FIND, stream, ...parts, bytes)).entries;
  }

  async countThrough(stream: StreamRef, id: string): Promise<number> {
    const [row] = await this.tables.select<{ position: string }>(sql.COUNT_THROUGH, stream, ...boundOf(id));
    return Number(row?.position ?? 0);
  }

  keyPages(stream: StreamRef, query: KeyPagesQuery) {
    return this.pages.read(stream, query);
  }

  async versions(stream: StreamRef, keys: readonly string[]): Promise<AsOf<{ versions: Map<string, number> }>> {
    type Row = { key: string | null; value: string | null };
    const rows = await this.tables.select<Row>(sql.VERSIONS, stream, keys.map(storedText).join(SEPARATOR));
    const versions = rows.flatMap(({ key, value }) => (key === null ? [] : [[textOf(key), Number(value)] as const]));
    return { versions: new Map(versions), through: rows.find(({ key }) => key === null)?.value ?? ZERO_ID };
  }

  async get(topic: string, aggregate: string, key: string): Promise<string | undefined> {
    const params = [topic, aggregate, storedText(key)];
    return (await this.tables.select<{ snapshot: string }>(sql.GET_SNAPSHOT, undefined, ...params))[0]?.snapshot;
  }

  async set(topic: string, aggregate: string, key: string, snapshot: string): Promise<void> {
    await this.tables.change(sql.SET_SNAPSHOT, undefined, topic, aggregate, storedText(key), snapshot);
  }

  async sample({ name }: Topic, aggregate: string, count: number): Promise<Map<string, string>> {
    type Row = { key: string; snapshot: string };
    const rows = await this.tables.select<Row>(sql.SAMPLE_SNAPSHOTS, undefined, name, aggregate, count);
    return new Map(rows.map(({ key, snapshot }) => [textOf(key), snapshot]));
  }

  private async entries(statement: string, stream: StreamRef, ...params: (string | number)[]) {
    const all = await this.tables.select<EntryRow>(statement, stream, ...params);
    const summary = all.find(({ place }) => place === null)!;
    const rows = all.filter((row) => row !== summary).sort((a, b) => Number(a.place) - Number(b.place));
    return { entries: rows.map((row) => ({ id: row.id!, fields: fieldsOfRow(row) })), through: summary.id ?? ZERO_ID };
  }
}

/**
 * Creates the store for the module's `archive` option. Postgres then holds the full history of each archived topic, and
 * Redis holds a copy that the pods restore automatically. Given a pool, the archive opens up to five connections of its
 * own with that pool's settings. Boot fails with `INVALID_CONFIG` if `source` is neither a pool nor a
 * `TransactionRunner`, or if the tables are of another version and cannot be upgraded.
 */
export function postgresArchive<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOptions = {},
): StoreSource<Archive> {
  const { createTables } = parseOptions(postgresOptionsSchema, options, 'postgresArchive');
  return {
    open(resolve, namespace) {
      const database = openDatabase(source, resolve, 'postgresArchive', 'publishing') as Database;
      return { store: new PostgresArchive(new Tables(database, namespace), createTables) };
    },
  };
}
