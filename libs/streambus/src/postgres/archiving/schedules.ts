import type { ArchivedSchedules, ScheduleRow, ScheduleState } from '../../core/archiving/ports.js';
import type { StreamRef } from '../../core/log/log.js';
import { MAX_ID } from '../../core/log/stream-id.js';
import { scheduleIdOf } from '../../core/scheduling/schedule.js';
import { boundOf, storedText } from './rows.js';
import { LOCKED, STREAM_ID, type Tables } from './tables.js';

const PAGE_BYTES = 1024 * 1024;

const CHANGE = 'SELECT streambus_schedule($1::text::jsonb) AS reply';
const CANCEL = 'SELECT streambus_cancel($1::text::jsonb) AS reply';

/** $4 selects refused or waiting schedules, $5 to $7 are the position, $8 the latest due time and $9 the row limit. */
const LIST = `
  SELECT id, due_ms::text AS due, CASE WHEN sum(octet_length(record)) OVER earlier - octet_length(record) < ${PAGE_BYTES} THEN record END AS record
  FROM (
    SELECT * FROM streambus_schedules
    WHERE stream + 0 = ${STREAM_ID} AND refused = $4::text::boolean AND due_ms <= $8::text::bigint
      AND (due_ms, id_ms, id_seq) > ($5::text::bigint, $6::text::bigint, $7::text::bigint)
    ORDER BY due_ms, id_ms, id_seq LIMIT (SELECT $9::text::integer)
  ) AS page WINDOW earlier AS (ORDER BY due_ms, id_ms, id_seq ROWS UNBOUNDED PRECEDING) ORDER BY page.due_ms, id_ms, id_seq`;

const NAMED = `
  SELECT topic, partition::text, schedule.id FROM streambus_schedules AS schedule JOIN streambus_streams AS owner ON owner.id = stream
  WHERE namespace = $1::text AND name = $2::text ORDER BY id_ms DESC, id_seq DESC`;

const RECORD = `SELECT record FROM streambus_schedules WHERE id = $4::text AND stream = ${STREAM_ID}`;

const HURRY = `
  WITH hurried AS (
    UPDATE streambus_schedules SET due_ms = 0
    WHERE stream + 0 = (SELECT id FROM ${LOCKED}) AND NOT refused AND due_ms = $4::text::bigint
  ) SELECT`;

export class PostgresSchedules implements ArchivedSchedules {
  constructor(private readonly tables: Tables) {}

  async change(stream: StreamRef, compose: Parameters<ArchivedSchedules['change']>[1]) {
    const [row] = await this.tables.database.change<{ reply: string }>(CHANGE, () => {
      const { changes, ...batch } = compose();
      const stored = changes.map(({ name, token, ...rest }) => ({
        ...rest,
        name: name && storedText(name),
        token: token && storedText(token),
      }));
      return [this.tables.request(stream, { ...batch, changes: stored })];
    });
    return JSON.parse(row!.reply) as Awaited<ReturnType<ArchivedSchedules['change']>>;
  }

  async cancel(stream: StreamRef, id: string, call: string): Promise<boolean> {
    const { database } = this.tables;
    const [row] = await database.change<{ reply: string }>(CANCEL, () => [this.tables.request(stream, { id, call })]);
    return row!.reply === 'yes';
  }

  async list(
    stream: StreamRef,
    state: ScheduleState,
    { after, limit, dueBy = Number.MAX_SAFE_INTEGER }: Parameters<ArchivedSchedules['list']>[2],
  ): Promise<{ rows: ScheduleRow[]; more: boolean }> {
    const position = [after.dueMs, ...boundOf(after.id === '+' ? MAX_ID : after.id)];
    const params = [String(state === 'refused'), ...position, dueBy, limit + 1];
    const found = await this.tables.select<{ id: string; due: string; record: string | null }>(LIST, stream, ...params);
    const rows = found
      .slice(0, limit)
      .flatMap(({ id, due, record }) => (record === null ? [] : [{ id, dueMs: Number(due), record }]));
    return { rows, more: found.length > rows.length };
  }

  async recordOf(stream: StreamRef, id: string): Promise<string | undefined> {
    return (await this.tables.select<{ record: string }>(RECORD, stream, id))[0]?.record;
  }

  async named(name: string): Promise<string[]> {
    const rows = await this.tables.select<Record<'topic' | 'partition' | 'id', string>>(
      NAMED,
      undefined,
      storedText(name),
    );
    return rows.map((row) => scheduleIdOf({ ...row, partition: Number(row.partition) }));
  }

  async hurry(stream: StreamRef, dueMs: number): Promise<void> {
    await this.tables.change(HURRY, stream, dueMs);
  }
}
