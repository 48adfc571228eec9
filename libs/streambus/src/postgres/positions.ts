import { hasCode } from '../core/errors.js';
import { describeFailure } from '../core/reporting/failure.js';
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

/** Without its table it remembers nothing: the ledger and projections of an application that may not create it go on. */
export class PostgresPositions implements Positions {
  private readonly database: Database;
  private usable: boolean | undefined;

  constructor(
    { runner }: Database,
    private readonly namespace: string,
    private readonly createTables: boolean,
  ) {
    this.database = new Database(runner);
  }

  async read(reader: string): Promise<Map<string, string>> {
    if (!(this.usable ??= await this.prepare())) return new Map();
    const rows = await this.database.select<{ stream: string; id: string }>(READ, [this.namespace, reader]);
    return new Map(rows.map(({ stream, id }) => [stream, id]));
  }

  async write(reader: string, positions: ReadonlyMap<string, string>): Promise<void> {
    const { database } = this;
    if (!this.usable) return;
    await database.readCommitted((tx) =>
      database.execute(tx, WRITE, [this.namespace, reader, JSON.stringify([...positions])]),
    );
  }

  private async prepare(): Promise<boolean> {
    try {
      await migrate(this.database, positionTables, this.createTables);
      return true;
    } catch (error) {
      if (hasCode(error, 'INVALID_CONFIG') || describeFailure(error).message.includes('permission denied'))
        return false;
      throw error;
    }
  }
}
