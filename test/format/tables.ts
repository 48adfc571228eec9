import { type PostgresComponent, postgresSchema } from 'nestjs-streambus/postgres';
import type pg from 'pg';

/** The bus's tables as plain JSON: the SQL that made them, and their rows. */
export interface Tables {
  schema: string[];
  rows: Record<string, object[]>;
}

export async function captureTables(pool: pg.Pool): Promise<Tables> {
  const tables = await pool.query("SELECT tablename FROM pg_tables WHERE tablename ~ '^streambus_' ORDER BY 1");
  const rows: Tables['rows'] = {};
  for (const { tablename } of tables.rows) {
    rows[tablename] =
      (await pool.query(`SELECT json_agg(stored) AS all FROM ${tablename} AS stored`)).rows[0].all ?? [];
  }
  const components = rows.streambus_migrations as { component: PostgresComponent }[];
  const schema = components.flatMap(({ component }) => postgresSchema(component).split('\n'));
  return { schema, rows };
}

export async function restoreTables(pool: pg.Pool, { schema, rows }: Tables): Promise<void> {
  await pool.query(schema.join('\n'));
  for (const [table, stored] of Object.entries(rows)) {
    // The SQL adds rows of its own, such as a new ID for the key store.
    await pool.query(`DELETE FROM ${table}`);
    const source = `SELECT * FROM json_populate_recordset(NULL::${table}, $1)`;
    await pool.query(`INSERT INTO ${table} OVERRIDING SYSTEM VALUE ${source}`, [JSON.stringify(stored)]);
  }
}
