import { postgresSchema } from 'nestjs-streambus/postgres';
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
  const schema = (['ledger', 'outbox', 'projections'] as const).flatMap((component) =>
    postgresSchema(component).split('\n'),
  );
  return { schema, rows };
}

export async function restoreTables(pool: pg.Pool, { schema, rows }: Tables): Promise<void> {
  await pool.query(schema.join('\n'));
  for (const [table, stored] of Object.entries(rows)) {
    const source = `SELECT * FROM json_populate_recordset(NULL::${table}, $1)`;
    await pool.query(`INSERT INTO ${table} OVERRIDING SYSTEM VALUE ${source} ON CONFLICT DO NOTHING`, [
      JSON.stringify(stored),
    ]);
  }
}
