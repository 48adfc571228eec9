import type { LedgerMark, LedgerState } from '../../core/consuming/ledger.js';

// A mark is a row of the positions table. In every statement $1 is the namespace, and $2 the group.
const READER = `'ledger ' || $2::text`;
const SERVER = `extract(epoch FROM pg_postmaster_start_time())::text || ' ' || 'streambus_ledger'::regclass::oid::text`;

const markOf = (stream: string) =>
  `(SELECT id FROM streambus_positions WHERE namespace = $1::text AND reader = ${READER} AND stream = ${stream}::text)`;

/** The columns of a `StateRow`, given the parameter that names the stream. */
export const stateColumns = (stream: string): string => `${SERVER} AS server, ${markOf(stream)} AS mark`;

// $3 is the stream, $4 and $5 the expected server and mark, and $6 the new mark.
export const SWAP_MARK = `
  WITH swapped AS (
    INSERT INTO streambus_positions AS stored (namespace, reader, stream, id)
    SELECT $1::text, ${READER}, $3::text, $6::text WHERE ${SERVER} = $4::text AND coalesce(${markOf('$3')}, '') = $5::text
    ON CONFLICT (namespace, reader, stream) DO UPDATE SET id = excluded.id WHERE stored.id = $5::text
    RETURNING 1
  )
  SELECT 1 AS done FROM swapped`;

export interface StateRow {
  server: string;
  mark: string | null;
}

export function stateOf({ server, mark }: StateRow): LedgerState {
  if (mark === null) return { server };
  const [through, count, round] = mark.split(' ') as [string, string, string];
  return { server, mark: { through, count: Number(count), round } };
}

export function markText(mark: LedgerMark | undefined): string {
  return mark ? `${mark.through} ${mark.count} ${mark.round}` : '';
}
