import { configError, quote } from '../../core/errors.js';
import { parseOptions } from '../../core/options.js';
import type { KeyStore, StoreIdentity, SubjectKey } from '../../core/personal/ports.js';
import type { StoreSource } from '../../core/store-source.js';
import {
  BEGIN_CHANGE,
  type Database,
  fromHex,
  openDatabase,
  type PostgresOptions,
  postgresOptionsSchema,
  type PostgresSource,
  toHex,
} from '../database.js';
import { migrate } from '../migrations.js';
import { keyTables } from './key-tables.js';

type Row = { id: string; subject: string; secret: string | null; namespace: string };

const KEY = `id, namespace, encode(subject, 'hex') AS subject, encode(secret, 'hex') AS secret`;
const list = (parameter: number) => `string_to_array($${parameter}::text, ',')`;

// Inserted in sorted order, so two batches cannot deadlock.
const ADD = `
INSERT INTO streambus_keys (id, namespace, subject, secret)
SELECT id, $1::text, decode(subject, 'hex'), decode(secret, 'hex')
FROM unnest(${list(2)}, ${list(3)}, ${list(4)}) AS given (id, subject, secret) ORDER BY subject
ON CONFLICT (subject, namespace) WHERE secret IS NOT NULL DO NOTHING
RETURNING id`;

const OF_SUBJECTS = `
SELECT found.* FROM unnest(${list(2)}) AS asked, LATERAL (
  SELECT ${KEY} FROM streambus_keys WHERE subject = decode(asked, 'hex') AND namespace = $1::text AND secret IS NOT NULL LIMIT 1
) AS found`;

// Searches every namespace, since events may have been imported from another one.
const FIND = `
SELECT found.* FROM json_array_elements_text($1::text::json) AS asked,
  LATERAL (SELECT ${KEY} FROM streambus_keys WHERE id = asked LIMIT 1) AS found`;

const DESTROY = `
WITH destroyed AS (
  UPDATE streambus_keys SET secret = NULL, erased_at = now()
  WHERE namespace = $1::text AND subject = decode($2::text, 'hex') AND secret IS NOT NULL RETURNING id
), marked AS (
  UPDATE streambus_key_store SET erasures = $3::text::bigint
)
SELECT id FROM destroyed`;

const ADOPT = `
WITH adopted AS (
  INSERT INTO streambus_keys AS held (id, namespace, subject, secret, erased_at)
  SELECT id, $1::text, decode(subject, 'hex'), decode(secret, 'hex'), CASE WHEN secret IS NULL THEN now() END
  FROM json_to_recordset($2::text::json) AS given (id text, subject text, secret text) ORDER BY subject, secret NULLS FIRST
  ON CONFLICT (id) DO UPDATE SET secret = NULL, erased_at = now() WHERE excluded.secret IS NULL AND held.secret IS NOT NULL
)
SELECT 1`;

// Finds a subject for which a new live key is given while the table already holds a different live key.
const RIVAL = `
WITH given AS (SELECT * FROM json_to_recordset($2::text::json) AS given (id text, subject text, secret text))
SELECT given.subject FROM given JOIN streambus_keys AS held
  ON held.subject = decode(given.subject, 'hex') AND held.namespace = $1::text AND held.secret IS NOT NULL
WHERE given.secret IS NOT NULL AND held.id NOT IN (SELECT id FROM given)
  AND NOT EXISTS (SELECT FROM streambus_keys WHERE id = given.id) LIMIT 1`;

class PostgresKeyStore implements KeyStore {
  private prepared = false;

  constructor(
    private readonly database: Database,
    private readonly namespace: string,
    private readonly createTables: boolean,
  ) {}

  async identity(): Promise<StoreIdentity> {
    if (!this.prepared) await migrate(this.database, keyTables, this.createTables);
    this.prepared = true;
    const [row] = await this.database.select<{ id: string; erasures: string }>(
      'SELECT id, erasures::text FROM streambus_key_store',
    );
    return { id: row?.id ?? 'none', erasureMark: row?.erasures ?? '' };
  }

  async keysFor(candidates: readonly SubjectKey[]): Promise<SubjectKey[]> {
    const known = await this.keysOf(candidates);
    const subjects = new Set(known.map(({ subject }) => subject));
    const wanted = candidates.filter(({ subject }) => !subjects.has(subject));
    if (wanted.length === 0) return known;
    const columns = [
      wanted.map(({ id }) => id).join(),
      hexSubjects(wanted),
      wanted.map(({ secret }) => secret!.toString('hex')).join(),
    ];
    const added = new Set(
      (await this.change(`WITH added AS (${ADD}) SELECT id FROM added`, columns)).map(({ id }) => id),
    );
    const overtaken = await this.keysOf(wanted.filter(({ id }) => !added.has(id)));
    return [...known, ...wanted.filter(({ id }) => added.has(id)), ...overtaken];
  }

  async find(ids: readonly string[]): Promise<SubjectKey[]> {
    const rows = await this.database.select<Row>(FIND, [JSON.stringify(ids)]);
    return rows.map((row) => ({ ...keyOf(row), ...(row.namespace !== this.namespace && { foreign: true }) }));
  }

  async destroy(subject: string, erasureMark: string): Promise<boolean> {
    return (await this.change(DESTROY, [toHex(subject), erasureMark])).length > 0;
  }

  async adopt(keys: readonly SubjectKey[]): Promise<void> {
    const rows = JSON.stringify(
      keys.map(({ id, subject, secret }) => ({ id, subject: toHex(subject), secret: secret?.toString('hex') })),
    );
    const [rival] = await this.database.select<{ subject: string }>(RIVAL, [this.namespace, rows]);
    if (rival) {
      throw configError(
        'contradicts-record',
        `Subject ${quote(fromHex(rival.subject))} has one key in Redis and another in Postgres, which can hold only one. Both are kept. To give up the data encrypted with the Postgres key, set that key's secret in streambus_keys to NULL, and move the keys again.`,
      );
    }
    await this.change(ADOPT, [rows]);
  }

  disconnect(): void {
    this.database.disconnect();
  }

  /** The live keys of these candidates' subjects. */
  private async keysOf(candidates: readonly SubjectKey[]): Promise<SubjectKey[]> {
    if (candidates.length === 0) return [];
    return (await this.database.select<Row>(OF_SUBJECTS, [this.namespace, hexSubjects(candidates)])).map(keyOf);
  }

  private change(sql: string, params: string[]): Promise<{ id: string }[]> {
    const { database } = this;
    return database.readCommitted(async (tx) => {
      await database.execute(tx, BEGIN_CHANGE);
      return database.rows(tx, sql, [this.namespace, ...params]);
    });
  }
}

function hexSubjects(keys: readonly SubjectKey[]): string {
  return keys.map(({ subject }) => toHex(subject)).join();
}

function keyOf({ id, subject, secret }: Row): SubjectKey {
  return { id, subject: fromHex(subject), secret: secret === null ? undefined : Buffer.from(secret, 'hex') };
}

/**
 * Creates the store for the module's `personalData.keys` option, which holds the keys that encrypt personal data. Given
 * a pool, the store opens up to five connections of its own with that pool's settings. Boot fails with `INVALID_CONFIG`
 * if `source` is neither a pool nor a `TransactionRunner`, or if the namespace already keeps its keys in another store.
 */
export function postgresKeyStore<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOptions = {},
): StoreSource<KeyStore> {
  const { createTables } = parseOptions(postgresOptionsSchema, options, 'postgresKeyStore');
  return {
    open: (resolve, namespace) => {
      const database = openDatabase(source, resolve, 'postgresKeyStore', 'publishing') as Database;
      return new PostgresKeyStore(database, namespace, createTables);
    },
  };
}
