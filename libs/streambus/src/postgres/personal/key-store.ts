import { parseOptions } from '../../core/options.js';
import type { KeyStore, SubjectKey } from '../../core/personal/ports.js';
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

type Row = { id: string; subject: string; secret: string | null };

const KEY = `id, encode(subject, 'hex') AS subject, encode(secret, 'hex') AS secret`;
const list = (parameter: number) => `string_to_array($${parameter}::text, ',')`;

// In one order, so that two batches cannot wait for each other.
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

// In any namespace, since history may have been imported from another.
const FIND = `
SELECT found.* FROM json_array_elements_text($1::text::json) AS asked,
  LATERAL (SELECT ${KEY} FROM streambus_keys WHERE id = asked LIMIT 1) AS found`;

const DESTROY = `
WITH destroyed AS (
  UPDATE streambus_keys SET secret = NULL, erased_at = now()
  WHERE namespace = $1::text AND subject = decode($2::text, 'hex') AND secret IS NOT NULL RETURNING 1
), counted AS (
  UPDATE streambus_key_store SET erasures = erasures + 1 WHERE EXISTS (SELECT FROM destroyed) RETURNING id
)
SELECT id FROM counted`;

class PostgresKeyStore implements KeyStore {
  private prepared = false;

  constructor(
    private readonly database: Database,
    private readonly namespace: string,
    private readonly createTables: boolean,
  ) {}

  async identity(): Promise<{ id: string; erasures: number }> {
    if (!this.prepared) await migrate(this.database, keyTables, this.createTables);
    this.prepared = true;
    const [row] = await this.database.select<{ id: string; erasures: string }>(
      'SELECT id, erasures::text FROM streambus_key_store',
    );
    return { id: row?.id ?? 'none', erasures: Number(row?.erasures) };
  }

  async keysFor(candidates: readonly SubjectKey[]): Promise<SubjectKey[]> {
    const column = (keys: readonly SubjectKey[], valueOf: (key: SubjectKey) => string) => keys.map(valueOf).join();
    const subjects = (keys: readonly SubjectKey[]) => column(keys, ({ subject }) => toHex(subject));
    const columns = [
      column(candidates, ({ id }) => id),
      subjects(candidates),
      column(candidates, ({ secret }) => secret!.toString('hex')),
    ];
    const added = new Set(
      (await this.change(`WITH added AS (${ADD}) SELECT id FROM added`, columns)).map(({ id }) => id),
    );
    const known = candidates.filter(({ id }) => !added.has(id));
    const rows =
      known.length > 0 ? await this.database.select<Row>(OF_SUBJECTS, [this.namespace, subjects(known)]) : [];
    return [...candidates.filter(({ id }) => added.has(id)), ...rows.map(keyOf)];
  }

  async find(ids: readonly string[]): Promise<SubjectKey[]> {
    return (await this.database.select<Row>(FIND, [JSON.stringify(ids)])).map(keyOf);
  }

  async destroy(subject: string): Promise<boolean> {
    return (await this.change(DESTROY, [toHex(subject)])).length > 0;
  }

  private change(sql: string, params: string[]): Promise<{ id: string }[]> {
    const { database } = this;
    return database.readCommitted(async (tx) => {
      await database.execute(tx, BEGIN_CHANGE);
      return database.rows(tx, sql, [this.namespace, ...params]);
    });
  }
}

function keyOf({ id, subject, secret }: Row): SubjectKey {
  return { id, subject: fromHex(subject), secret: secret === null ? undefined : Buffer.from(secret, 'hex') };
}

/**
 * The `keys` of the module's `personalData`. Boot fails with `INVALID_CONFIG` if the source is neither a pool nor a runner,
 * or if the namespace has its keys in another store.
 */
export function postgresKeyStore<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOptions = {},
): StoreSource<KeyStore> {
  const { createTables } = parseOptions(postgresOptionsSchema, options, 'postgresKeyStore');
  return {
    open: (resolve, namespace) =>
      new PostgresKeyStore(openDatabase(source, resolve, 'postgresKeyStore') as Database, namespace, createTables),
  };
}
