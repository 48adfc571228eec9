import type { Archive, ArchivedStream, ArchiveEntry, ArchiveStore, AsOf } from '../../core/archiving/ports.js';
import type { ArchiveExtent } from '../../core/log/extent.js';
import type { KeyPageOptions, LogEntry, LogQuery, Page, StreamRef } from '../../core/log/log.js';
import { parseOptions } from '../../core/options.js';
import type { StoreSource } from '../../core/store-source.js';
import type { Topic } from '../../core/topic.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import {
  BEGIN_CHANGE,
  type Database,
  openDatabase,
  type PostgresOptions,
  postgresOptionsSchema,
  type PostgresSource,
} from '../database.js';
import { migrate } from '../migrations.js';
import { archiveTables } from './archive-tables.js';
import { boundOf, columnsOf, type EntryRow, fieldsOfRow, keyOfStored, SEPARATOR, storedKey } from './rows.js';
import * as sql from './statements.js';

type ExtentRow = Record<'events' | 'through' | 'trimmed' | 'trimmed_through', string> & { first: string | null };

class PostgresArchive implements ArchiveStore {
  constructor(
    private readonly database: Database,
    private readonly namespace: string,
    private readonly createTables: boolean,
  ) {}

  prepare(): Promise<void> {
    return migrate(this.database, archiveTables, this.createTables);
  }

  async streams(): Promise<ArchivedStream[]> {
    type Row = ExtentRow & { topic: string; partition: string; notes: string | null };
    const rows = await this.database.select<Row>(sql.STREAMS, [this.namespace]);
    return rows.map((row) => ({
      ...extentOf(row),
      topic: row.topic,
      partition: Number(row.partition),
      notes: row.notes ?? undefined,
    }));
  }

  bind(
    stream: StreamRef,
    server: string,
    start: Pick<ArchiveExtent, 'trimmed' | 'trimmedThrough'>,
  ): Promise<ArchiveExtent> {
    const { database } = this;
    return database.readCommitted(async (tx) => {
      await database.execute(tx, BEGIN_CHANGE);
      await database.execute(tx, sql.BIND, this.about(stream, server, start.trimmed, start.trimmedThrough));
      return extentOf((await database.rows<ExtentRow>(tx, sql.EXTENT_OF, this.about(stream)))[0]!);
    });
  }

  async append(
    stream: StreamRef,
    { server, after }: { server: string; after: string },
    entries: readonly ArchiveEntry[],
  ): Promise<boolean> {
    const { database } = this;
    const params = this.about(
      stream,
      server,
      after,
      entries[0]!.id,
      entries.at(-1)!.id,
      entries.length,
      ...columnsOf(entries),
    );
    return database.readCommitted(async (tx) => {
      await database.execute(tx, BEGIN_CHANGE);
      return (await database.rows(tx, sql.APPEND, params)).length > 0;
    });
  }

  note(stream: StreamRef, notes: string): Promise<void> {
    return this.write(sql.NOTE, this.about(stream, notes));
  }

  async page(stream: StreamRef, { after, to, count, bytes }: LogQuery): Promise<AsOf<Omit<Page, 'extent'>>> {
    const { rows, through } = await this.entries(
      sql.PAGE,
      this.about(stream, ...boundOf(to), ...boundOf(after), count, bytes),
    );
    const entries = rows.map((row) => ({ id: row.id!, fields: fieldsOfRow(row) }));
    const last = entries.at(-1)?.id;
    // A page that is short may have been cut by its bytes, and then the next one tells.
    return { entries, ended: last === undefined || last === to || last === through, through };
  }

  async find(stream: StreamRef, ids: readonly string[], bytes: number): Promise<LogEntry[]> {
    const parts = [0, 1].map((part) => ids.map((id) => boundOf(id)[part]).join(SEPARATOR));
    const { rows } = await this.entries(sql.FIND, this.about(stream, ...parts, bytes));
    return rows.map((row) => ({ id: row.id!, fields: fieldsOfRow(row) }));
  }

  async countThrough(stream: StreamRef, id: string): Promise<number> {
    const [row] = await this.database.select<{ position: string }>(
      sql.COUNT_THROUGH,
      this.about(stream, ...boundOf(id)),
    );
    return Number(row?.position ?? 0);
  }

  async keyPage(stream: StreamRef, key: string, { from, order, limit }: Required<KeyPageOptions>) {
    const first = from === 0 && order === 'newest-first' ? Number.MAX_SAFE_INTEGER : from;
    const { rows, through, more } = await this.entries(
      sql.keyPage(order),
      this.about(stream, storedKey(key), first, limit),
    );
    const [version, foreign] = more!.split(' ');
    const entries = rows.map((row) => ({ version: Number(row.version), id: row.id!, fields: fieldsOfRow(row) }));
    return { version: Number(version), entries, foreign, through };
  }

  async versions(stream: StreamRef, keys: readonly string[]): Promise<AsOf<{ versions: Map<string, number> }>> {
    const stored = keys.map(storedKey);
    const rows = await this.database.select<{ key: string | null; value: string | null }>(
      sql.VERSIONS,
      this.about(stream, stored.join(SEPARATOR)),
    );
    const found = new Map(rows.map(({ key, value }) => [key, value]));
    const versions = keys.flatMap((key, place) =>
      found.has(stored[place]!) ? [[key, Number(found.get(stored[place]!))] as const] : [],
    );
    return { versions: new Map(versions), through: found.get(null) ?? ZERO_ID };
  }

  async get(topic: string, aggregate: string, key: string): Promise<string | undefined> {
    const [row] = await this.database.select<{ snapshot: string }>(sql.GET_SNAPSHOT, [
      this.namespace,
      topic,
      aggregate,
      storedKey(key),
    ]);
    return row?.snapshot;
  }

  set(topic: string, aggregate: string, key: string, snapshot: string): Promise<void> {
    return this.write(sql.SET_SNAPSHOT, [this.namespace, topic, aggregate, storedKey(key), snapshot]);
  }

  async sample(topic: Topic, aggregate: string, count: number): Promise<Map<string, string>> {
    const params = [this.namespace, topic.name, aggregate, String(count)];
    const rows = await this.database.select<{ key: string; snapshot: string }>(sql.SAMPLE_SNAPSHOTS, params);
    return new Map(rows.map(({ key, snapshot }) => [keyOfStored(key), snapshot]));
  }

  private async entries(statement: string, params: string[]) {
    const all = await this.database.select<EntryRow>(statement, params);
    const summary = all.find(({ place }) => place === null)!;
    const rows = all.filter((row) => row !== summary).sort((a, b) => Number(a.place) - Number(b.place));
    return { rows, through: summary.id ?? ZERO_ID, more: summary.version };
  }

  private write(statement: string, params: string[]): Promise<void> {
    return this.database.readCommitted((tx) => this.database.execute(tx, statement, params));
  }

  private about({ topic, partition }: StreamRef, ...more: (string | number)[]): string[] {
    return [this.namespace, topic.name, partition, ...more].map(String);
  }
}

function extentOf({ events, first, through, trimmed, trimmed_through: trimmedThrough }: ExtentRow): ArchiveExtent {
  return { events: Number(events), first: first ?? undefined, through, trimmed: Number(trimmed), trimmedThrough };
}

/**
 * The module's `archive`: it holds every event of the topics that have `archive: true`, so that retention bounds only
 * Redis. Boot fails with `INVALID_CONFIG` if the source is neither a pool nor a runner, or if the tables are of another
 * version and cannot be upgraded.
 */
export function postgresArchive<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOptions = {},
): StoreSource<Archive> {
  const { createTables } = parseOptions(postgresOptionsSchema, options, 'postgresArchive');
  return {
    open: (resolve, namespace) => ({
      store: new PostgresArchive(openDatabase(source, resolve, 'postgresArchive') as Database, namespace, createTables),
    }),
  };
}
