import DataLoader from 'dataloader';
import type { ArchivedGroups, GroupSave, SavedGroup } from '../../core/archiving/ports.js';
import type { StreamRef } from '../../core/log/log.js';
import { storedText, textOf } from './rows.js';
import { DURABLY, STREAM_ID, type Tables } from './tables.js';

const ROWS_AT_ONCE = 1_000;
/** Saves that come within this time share a commit. */
const GATHER_MS = 2;

const LIST = `
  SELECT topic, partition::text, name, revision FROM streambus_groups JOIN streambus_streams ON id = stream
  WHERE namespace = $1::text`;

const SAVE = 'SELECT streambus_save_groups($1::text, $2::text::jsonb) AS stored';

const OWN_ROWS = `streambus_group_rows WHERE stream = ${STREAM_ID} AND group_name = $4::text`;

/** $4 is the group, and $5 the name to begin after. */
const READ = `
  SELECT revision, place, record, (
    SELECT coalesce(json_agg(json_build_array(name, value) ORDER BY name), '[]')
    FROM (SELECT name, value FROM ${OWN_ROWS} AND name > $5::text ORDER BY name LIMIT (SELECT ${ROWS_AT_ONCE})) AS page
  )::text AS page
  FROM streambus_groups WHERE stream = ${STREAM_ID} AND name = $4::text`;

const REMOVE = `
  WITH removed AS (DELETE FROM streambus_groups WHERE stream = ${STREAM_ID} AND name = $4::text), emptied AS (DELETE FROM ${OWN_ROWS})
  SELECT ${DURABLY}`;

const SWEEP = `
  WITH removed AS (
    DELETE FROM ${OWN_ROWS} AND CASE WHEN left(name, 1) = $5::text THEN value::numeric < $6::text::numeric ELSE false END
  ) SELECT`;

export class PostgresGroups implements ArchivedGroups {
  private readonly saves = new DataLoader((saves: readonly GroupSave[]) => this.saveAll(saves), {
    cache: false,
    batchScheduleFn: (run) => setTimeout(run, GATHER_MS),
  });

  constructor(private readonly tables: Tables) {}

  async list(): Promise<SavedGroup[]> {
    const rows = await this.tables.select<Record<keyof SavedGroup, string>>(LIST, undefined);
    return rows.map((row) => ({ ...row, partition: Number(row.partition) }));
  }

  save(save: GroupSave): Promise<boolean> {
    return this.saves.load(save);
  }

  async read(stream: StreamRef, name: string, after: string): ReturnType<ArchivedGroups['read']> {
    type Row = Record<'revision' | 'place' | 'page', string> & { record: string | null };
    const [row] = await this.tables.select<Row>(READ, stream, name, after && storedText(after));
    if (!row) return undefined;
    const { revision, place, record, page } = row;
    const rows = (JSON.parse(page) as [string, string][]).map(([stored, value]): [string, string] => [
      textOf(stored),
      value,
    ]);
    return { revision, place, record: record ?? undefined, rows };
  }

  async remove(stream: StreamRef, name: string): Promise<void> {
    await this.tables.change(REMOVE, stream, name);
  }

  async sweep(stream: StreamRef, name: string, prefix: string, beforeMs: number): Promise<void> {
    await this.tables.change(SWEEP, stream, name, prefix, beforeMs);
  }

  private async saveAll(saves: readonly GroupSave[]): Promise<boolean[]> {
    // Sorted, so that two processes lock groups in the same order and cannot deadlock.
    const nameOf = ({ topic, partition, name }: GroupSave) => `${topic} ${partition} ${name}`;
    const sorted = saves.toSorted((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
    const json = JSON.stringify(
      sorted.map((save) => ({ ...save, rows: Array.from(save.rows, ([name, value]) => [storedText(name), value]) })),
    );
    const [row] = await this.tables.change<{ stored: string }>(SAVE, undefined, json);
    const stored = JSON.parse(row!.stored) as boolean[];
    const outcomes = new Map(sorted.map((save, place) => [save, stored[place]!]));
    return saves.map((save) => outcomes.get(save)!);
  }
}
