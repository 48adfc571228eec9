import { parseOptions } from '../../core/options.js';
import type {
  Commit,
  DocumentQuery,
  IndexRange,
  IndexScan,
  ProjectionDatabase,
  ProjectionStore,
  Read,
  StoredPage,
  StoreReader,
  TableHook,
} from '../../core/projecting/store.js';
import type { StoreSource } from '../../core/store-source.js';
import {
  type Database,
  fromHex,
  openDatabase,
  type PostgresOptions,
  postgresOptionsSchema,
  type PostgresSource,
  toHex,
} from '../database.js';
import { migrate } from '../migrations.js';
import { PostgresPositions } from '../positions.js';
import { projectionTables } from './projection-tables.js';
import * as sql from './statements.js';

type Row = Record<'catalog' | 'id' | 'value', string | null>;

/** Hex sorts as its bytes do, and no UTF-8 text holds the byte 255. */
const PAST_ALL = 'ff';

/** Keeps a projection in the user's database. */
class PostgresProjectionStore implements ProjectionStore {
  readonly kind = 'postgres';
  readonly positions: PostgresPositions;
  private prepared = false;

  constructor(
    private readonly database: Database,
    private readonly owner: [namespace: string, projection: string],
    private readonly createTables: boolean,
  ) {
    this.positions = new PostgresPositions(database, owner[0], createTables);
  }

  async prepare(): Promise<void> {
    if (!this.prepared) await migrate(this.database, projectionTables, this.createTables);
    this.prepared = true;
    await this.positions.prepare();
  }

  async catalog(): Promise<string | undefined> {
    const [row] = await this.database.select<{ catalog: string }>(sql.CATALOG, this.owner);
    return row?.catalog;
  }

  swapCatalog(expected: string | undefined, next: string, alongside?: TableHook): Promise<boolean> {
    const swap = (tx: unknown) =>
      expected === undefined
        ? this.changes(tx, sql.INSERT_CATALOG, [...this.owner, next])
        : this.changes(tx, sql.SWAP_CATALOG, [...this.owner, next, expected]);
    if (!alongside) return this.database.readCommitted(swap);
    return this.withUsersCode(async (tx, verify) => {
      if (!(await swap(tx))) return false;
      await alongside(tx);
      await verify();
      return true;
    });
  }

  create(generation: number, checkpoint: string, setup: TableHook): Promise<void> {
    return this.withUsersCode(async (tx, verify) => {
      if (!(await this.changes(tx, sql.CREATE, this.about(generation, checkpoint)))) return;
      await setup(tx);
      await verify();
    });
  }

  setFence(generation: number, fence: string): Promise<{ checkpoint: string; empty: boolean } | undefined> {
    const { database } = this;
    return database.readCommitted(async (tx) => {
      await database.execute(tx, sql.SET_FENCE, this.about(generation, fence));
      // A separate statement, so that it sees the documents of any commit that SET_FENCE had to wait for.
      const [row] = await database.rows<{ checkpoint: string; filled: unknown }>(tx, sql.STATE, this.about(generation));
      return row && { checkpoint: row.checkpoint, empty: !row.filled };
    });
  }

  async checkpoint(generation: number): Promise<string | undefined> {
    const [row] = await this.database.select<{ checkpoint: string }>(sql.CHECKPOINT, this.about(generation));
    return row?.checkpoint;
  }

  async commit(generation: number, build: (reader: StoreReader) => Promise<Commit>): Promise<'committed' | 'fenced'> {
    let fenced = false;
    try {
      await this.withUsersCode(async (tx, verify) => {
        const commit = await build({
          tx,
          verify,
          documents: (ids) => this.lookUp(tx, 'streambus_documents', generation, ids),
          seen: (ids) => this.lookUp(tx, 'streambus_seen', generation, ids),
        });
        // Lock the row this late, so that a writer hanging in an @Apply cannot keep its successor from setting a fence.
        const advance = this.about(generation, commit.fence, commit.nextFence, commit.checkpoint);
        fenced = !(await this.changes(tx, sql.ADVANCE, advance));
        if (fenced) throw new Error('The generation has another writer.');
        await this.write(tx, generation, commit);
      });
      return 'committed';
    } catch (error) {
      if (fenced) return 'fenced';
      throw error;
    }
  }

  async get(generation: number, id: string): Promise<Read<string | undefined>> {
    const [row] = await this.database.select<Row>(sql.GET, this.about(generation, toHex(id)));
    return { catalog: row!.catalog ?? undefined, found: row!.value ?? undefined };
  }

  list(generation: number, { prefix, after, limit }: DocumentQuery): Promise<Read<StoredPage>> {
    const [start, resumed] = [toHex(prefix), after === undefined ? '' : `${toHex(after)}00`];
    return this.page(sql.LIST, this.about(generation, start > resumed ? start : resumed, start + PAST_ALL), limit);
  }

  scan(generation: number, { from, to, descending, limit }: IndexScan): Promise<Read<StoredPage>> {
    const params = this.about(generation, toHex(from), toHex(to));
    return this.page(descending ? sql.SCAN_DOWN : sql.SCAN_UP, params, limit, descending);
  }

  async count(generation: number, range: IndexRange | undefined): Promise<Read<number>> {
    const [row] = await (range
      ? this.database.select<Row>(
          sql.count('streambus_indexed'),
          this.about(generation, toHex(range.from), toHex(range.to)),
        )
      : this.database.select<Row>(sql.count('streambus_documents'), this.about(generation, '', PAST_ALL)));
    return { catalog: row!.catalog ?? undefined, found: Number(row!.value) };
  }

  async forgetSeen(generation: number, beforeMs: number, cursor = ''): Promise<string | undefined> {
    const { database } = this;
    const params = this.about(generation, cursor, String(beforeMs));
    const [last] = await database.readCommitted((tx) => database.rows<{ id: string }>(tx, sql.FORGET_SEEN, params));
    return last?.id;
  }

  drop(generation: number, dropTables: TableHook): Promise<boolean> {
    const params = this.about(generation);
    return this.withUsersCode(async (tx, verify) => {
      if (await this.changes(tx, sql.DROP, params)) {
        await dropTables(tx);
        await verify();
        return true;
      }
      for (const table of ['streambus_documents', 'streambus_indexed', 'streambus_seen'] as const)
        if (await this.changes(tx, sql.dropSome(table), params)) return true;
      return false;
    });
  }

  private async page(
    statement: string,
    params: string[],
    limit: number,
    descending = false,
  ): Promise<Read<StoredPage>> {
    const rows = await this.database.select<Row>(statement, [...params, String(limit + 1)]);
    const documents = rows
      .filter(({ value }) => value !== null)
      .sort((a, b) => (a.id! < b.id! === descending ? 1 : -1))
      .slice(0, limit)
      .map(({ id, value }): [string, string] => [fromHex(id!), value!]);
    const catalog = rows.find(({ id }) => id === null)!.catalog ?? undefined;
    return { catalog, found: { documents, more: rows.length - 1 > documents.length } };
  }

  /** Runs a transaction in which `verify` fails if what the user's code has done cannot commit. */
  private withUsersCode<T>(work: (tx: unknown, verify: () => Promise<void>) => Promise<T>): Promise<T> {
    const { database } = this;
    return database.readCommitted(async (tx) => {
      const [begun] = await database.rows<{ txid: string }>(tx, sql.BEGIN_BATCH);
      return work(tx, async () => {
        await database.assertStillOpen(tx, begun!.txid);
        await database.execute(tx, 'SET CONSTRAINTS ALL IMMEDIATE');
      });
    });
  }

  private async write(tx: unknown, generation: number, { documents, seen, indexed }: Commit): Promise<void> {
    const written = Array.from(documents, ([id, json]) => [toHex(id), json]);
    const changes: [string, unknown[]][] = [
      [sql.upsert('streambus_documents'), written.filter(([, json]) => json !== undefined)],
      [sql.deleteListed('streambus_documents'), written.filter(([, json]) => json === undefined).map(([id]) => id)],
      [sql.deleteListed('streambus_indexed'), indexed?.removed.map(toHex) ?? []],
      [sql.ADD_ENTRIES, indexed?.added.map(toHex) ?? []],
      [sql.upsert('streambus_seen'), Array.from(seen, ([id, entry]) => [toHex(id), entry])],
    ];
    for (const [statement, rows] of changes) {
      if (rows.length > 0) await this.database.execute(tx, statement, this.about(generation, JSON.stringify(rows)));
    }
  }

  private async lookUp(tx: unknown, table: sql.ValueTable, generation: number, ids: readonly string[]) {
    const asked = ids.map(toHex);
    const rows = await this.database.rows<Row>(tx, sql.lookUp(table), this.about(generation, JSON.stringify(asked)));
    const values = new Map(rows.map(({ id, value }) => [id, value ?? undefined]));
    return asked.map((id) => values.get(id));
  }

  private async changes(tx: unknown, statement: string, params: string[]): Promise<boolean> {
    return (await this.database.rows(tx, statement, params)).length > 0;
  }

  private about(generation: number, ...more: string[]): string[] {
    return [...this.owner, String(generation), ...more];
  }
}

/**
 * Creates a store for `@Projection(name, { store })`. The documents, the checkpoint and everything that an `@Apply`
 * method writes through `ctx.tx` commit in one transaction. Boot fails with `INVALID_CONFIG` if `source` is neither a
 * pool nor a `TransactionRunner`, or if the tables are of another version and cannot be upgraded.
 */
export function postgresProjectionStore<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOptions = {},
): StoreSource<ProjectionDatabase> {
  const { createTables } = parseOptions(postgresOptionsSchema, options, 'postgresProjectionStore');
  return {
    open(resolve, namespace) {
      const database = openDatabase(source, resolve, 'postgresProjectionStore') as Database;
      return { storeOf: (projection) => new PostgresProjectionStore(database, [namespace, projection], createTables) };
    },
  };
}
