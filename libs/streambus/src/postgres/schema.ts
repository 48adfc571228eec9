import { z } from 'zod';
import { parseOptions } from '../core/options.js';
import { archiveTables } from './archiving/archive-tables.js';
import { ledgerTables } from './consuming/ledger-tables.js';
import { statementsAfter } from './migrations.js';
import { keyTables } from './personal/key-tables.js';
import { positionTables } from './positions.js';
import { projectionTables } from './projecting/projection-tables.js';
import { outboxTables } from './publishing/outbox-tables.js';

const components = {
  ledger: ledgerTables,
  outbox: outboxTables,
  projections: projectionTables,
  archive: archiveTables,
  positions: positionTables,
  keys: keyTables,
};

/**
 * A set of tables that `postgresSchema()` can create, each with its own version. A ledger and a projection store also
 * need `'positions'`.
 */
export type PostgresComponent = 'ledger' | 'outbox' | 'projections' | 'archive' | 'positions' | 'keys';

const argumentsSchema = z.strictObject({
  component: z.enum(Object.keys(components) as PostgresComponent[]),
  from: z.int().min(0).default(0),
});

/**
 * Returns the SQL that creates a component's tables, for teams that run their own migrations. With `from`, returns the
 * SQL that upgrades the tables from that version, or an empty string if they are up to date. Fails with
 * `INVALID_CONFIG` for an unknown component.
 */
export function postgresSchema(component: PostgresComponent, options: { from?: number } = {}): string {
  const { from } = parseOptions(argumentsSchema, { ...options, component }, 'postgresSchema');
  return statementsAfter(components[component], from)
    .map((statement) => `${statement};\n`)
    .join('\n');
}
