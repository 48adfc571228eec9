import { configError, StreamBusError } from '../core/errors.js';
import { describeFailure } from '../core/reporting/failure.js';
import { checkDatabase } from './database-check.js';
import { Database } from './database.js';

/** A store's tables. Their version is the number of steps applied, so a released step never changes: add another. */
export interface Component {
  name: string;
  /** Each step is a list of single statements. */
  steps: readonly (readonly string[])[];
}

const CREATE_VERSIONS = `CREATE TABLE IF NOT EXISTS streambus_migrations (
  component text PRIMARY KEY,
  version integer NOT NULL
)`;

// The number is "streambu" in ASCII. All components take the same lock, since they share the table of versions.
const LOCK = `SELECT pg_advisory_xact_lock(x'73747265616d6275'::bigint)::text`;

/** The statements that bring a component from a version to the newest, and record that. */
export function statementsAfter({ name, steps }: Component, version: number): string[] {
  if (version >= steps.length) return [];
  const record = `INSERT INTO streambus_migrations (component, version) VALUES ('${name}', ${steps.length})
  ON CONFLICT (component) DO UPDATE SET version = excluded.version`;
  return [CREATE_VERSIONS, ...steps.slice(version).flat(), record];
}

// Schemas with a table of versions, those on the search path first and in its order.
const SCHEMAS = `
  SELECT quote_ident(nspname) AS name, (nspname = ANY (current_schemas(false)))::text AS searched
  FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
  WHERE relname = 'streambus_migrations' AND has_schema_privilege(pg_namespace.oid, 'USAGE')
    AND has_table_privilege(pg_class.oid, 'SELECT')
  ORDER BY array_position(current_schemas(false), nspname)`;

/**
 * Finds a component's tables and brings them up to date, safely beside other pods that do the same. Fails with
 * `INVALID_CONFIG` if they are newer than this release, or older while `createTables` is off, or as `checkDatabase` does.
 */
export async function migrate<Tx>(database: Database<Tx>, component: Component, createTables: boolean): Promise<void> {
  try {
    database.settleIn(
      await database.readCommitted((tx) => new Migration(database, tx, component).run({ createTables })),
    );
  } catch (cause) {
    if (cause instanceof StreamBusError) throw cause;
    const { name } = component;
    const { message } = describeFailure(cause);
    const remedy = message.includes('permission denied')
      ? `. As the tables' owner, apply postgresSchema('${name}') and grant this role their use.`
      : '';
    throw new Error(`Postgres has failed to prepare the tables of the ${name}: ${message}${remedy}`, { cause });
  }
}

/** Finds a component's tables, whatever their version, and changes nothing. */
export async function locate<Tx>(database: Database<Tx>, component: Component): Promise<void> {
  database.settleIn(
    (await database.readCommitted((tx) => new Migration(database, tx, component).inspect(false))).schema,
  );
}

/**
 * Like `migrate`, but inside the application's transaction, whose search path may be anything. Returns a `Database` to
 * use for that transaction only.
 */
export async function migrateWithin<Tx>(
  database: Database<Tx>,
  tx: Tx,
  component: Component,
  createTables: boolean,
): Promise<Database<Tx>> {
  const found = new Database(database.runner);
  found.settleIn(await new Migration(database, tx, component).run({ createTables, anywhere: true }));
  return found;
}

class Migration<Tx> {
  /** Does not qualify table names with a schema. */
  private readonly database: Database<Tx>;

  constructor(
    { runner }: Database<Tx>,
    private readonly tx: Tx,
    private readonly component: Component,
  ) {
    this.database = new Database(runner);
  }

  /** Returns the tables' schema. With `anywhere` it may be off the search path, if no other has the bus's tables. */
  async run({ createTables, anywhere = false }: { createTables: boolean; anywhere?: boolean }): Promise<string> {
    const { database, tx, component } = this;
    const { name, steps } = component;
    // Tables that are up to date need no lock, and no right to create any.
    const before = await this.inspect(anywhere);
    if (before.version === steps.length) return before.schema;
    if (!createTables) {
      throw configError(
        'tables-outdated',
        `The Postgres ${name} tables are at version ${before.version}, this release needs ${steps.length}, and this process may not change them. ` +
          `Start an app that has "createTables" on, or apply the SQL of postgresSchema('${name}', { from: ${before.version} }).`,
      );
    }
    await database.execute(tx, LOCK);
    const { schema, version } = await this.locate(anywhere);
    const [original] = await database.rows<{ path: string }>(tx, `SELECT current_setting('search_path') AS path`);
    const setPath = (path: string) => database.execute(tx, `SELECT set_config('search_path', $1::text, true)`, [path]);
    await setPath(schema);
    for (const statement of statementsAfter(component, version)) await database.execute(tx, statement);
    await setPath(original!.path);
    return schema;
  }

  /** Like `locate`, once the runner and its database have proved usable. */
  async inspect(anywhere: boolean): Promise<{ schema: string; version: number }> {
    await checkDatabase(this.database, this.tx, this.component.name);
    return this.locate(anywhere);
  }

  /** The schema that has the component, or else the bus's other tables, or else the default for new tables. */
  private async locate(anywhere: boolean): Promise<{ schema: string; version: number }> {
    const { database, tx } = this;
    const all = await database.rows<{ name: string; searched: string }>(tx, SCHEMAS);
    const searched = all.filter((schema) => schema.searched === 'true');
    for (const { name } of anywhere && all.length === 1 ? all : searched) {
      const version = await this.versionIn(name);
      if (version > 0) return { schema: name, version };
    }
    const [current] = await database.rows<{ name: string }>(
      tx,
      `SELECT quote_ident(coalesce(current_schema(), 'public')) AS name`,
    );
    return { schema: (searched[0] ?? current!).name, version: 0 };
  }

  private async versionIn(schema: string): Promise<number> {
    const { name, steps } = this.component;
    const sql = `SELECT version::text FROM ${schema}.streambus_migrations WHERE component = $1::text`;
    const [row] = await this.database.rows<{ version: string }>(this.tx, sql, [name]);
    const version = Number(row?.version ?? 0);
    if (version <= steps.length) return version;
    throw configError(
      'newer-format',
      `The Postgres ${name} tables are at version ${version}, and this release knows up to ${steps.length}. Upgrade nestjs-streambus.`,
    );
  }
}
