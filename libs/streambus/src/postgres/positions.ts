import type { Positions } from '../core/log/loss-detector.js';
import { Database } from './database.js';
import { type Component, migrate } from './migrations.js';

export const positionTables: Component = {
  name: 'positions',
  steps: [
    [
      `CREATE TABLE streambus_positions (
  namespace text NOT NULL,
  reader text NOT NULL,
  stream text NOT NULL,
  id text NOT NULL,
  PRIMARY KEY (namespace, reader, stream)
)`,
    ],
  ],
};

const READ = 'SELECT stream, id FROM streambus_positions WHERE namespace = $1::text AND reader = $2::text';

const WRITE = `
  INSERT INTO streambus_positions (namespace, reader, stream, id)
  SELECT $1::text, $2::text, pair->>0, pair->>1 FROM json_array_elements($3::text::json) AS pair
  ON CONFLICT (namespace, reader, stream) DO UPDATE SET id = excluded.id`;

export class PostgresPositions implements Positions {
  private readonly database: Database;
  private prepared = false;

  constructor(
    { runner }: Database,
    private readonly namespace: string,
    private readonly createTables: boolean,
  ) {
    this.database = new Database(runner);
  }

  async prepare(): Promise<void> {
    if (!this.prepared) await migrate(this.database, positionTables, this.createTables);
    this.prepared = true;
  }

  async read(reader: string): Promise<Map<string, string>> {
    await this.prepare();
    const rows = await this.database.select<{ stream: string; id: string }>(READ, [this.namespace, reader]);
    return new Map(rows.map(({ stream, id }) => [stream, id]));
  }

  async write(reader: string, positions: ReadonlyMap<string, string>): Promise<void> {
    const { database } = this;
    await this.prepare();
    await database.readCommitted((tx) =>
      database.execute(tx, WRITE, [this.namespace, reader, JSON.stringify([...positions])]),
    );
  }
}
