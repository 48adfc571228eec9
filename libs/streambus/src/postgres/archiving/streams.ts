import type { Commit, CommitReply } from '../../core/archiving/commit.js';
import type { ArchivedStream, ArchivedStreams, ArchiveEntry } from '../../core/archiving/ports.js';
import { BUSINESS_ID } from '../../core/archiving/commit-plan.js';
import type { ArchiveExtent } from '../../core/log/extent.js';
import type { StreamRef } from '../../core/log/log.js';
import { commitColumns, knownOf, storedKnown } from './commit-columns.js';
import { columnsOf, storedText } from './rows.js';
import { list } from './statements.js';
import { DURABLY, LOCKED, STREAM, STREAM_ID, type Tables } from './tables.js';
import { COMMIT_COLUMNS } from './functions.js';

const SWEPT_AT_ONCE = 5_000;

const LIST = `
  SELECT json_strip_nulls(json_build_object('topic', topic, 'partition', partition, 'identity', identity, 'events', events,
    'first', first, 'through', through, 'trimmed', trimmed, 'trimmedThrough', trimmed_through, 'copiedAfter', copied_after,
    'scheduled', scheduled, 'refused', refused, 'open', open_instances, 'notes', notes))::text AS json
  FROM streambus_streams WHERE namespace = $1::text ORDER BY topic, partition`;

const CLEAR_NOTES = `UPDATE streambus_streams SET notes = NULL WHERE ${STREAM}`;

const CREATE = `
  WITH created AS (
    INSERT INTO streambus_streams (namespace, topic, partition, trimmed, trimmed_through, through)
    VALUES ($1::text, $2::text, $3::text::integer, $4::text::bigint, $5::text, $5::text) ON CONFLICT DO NOTHING
  ) SELECT ${DURABLY}`;

/** $4 is the expected end, $5 and $6 the first and last ID, $7 how many, and $8 how many of them have no version. */
const COPY = `
  WITH moved AS (
    UPDATE streambus_streams SET first = coalesce(first, $5::text), through = $6::text, events = events + $7::text::bigint,
      unversioned = unversioned + $8::text::bigint
    WHERE ${STREAM} AND through = $4::text AND copied_after IS NOT NULL
    RETURNING events - $7::text::bigint AS before
  ), added AS (
    INSERT INTO streambus_events
      (namespace, topic, partition, position, recorded_at, occurred_at, id_ms, id_seq, version, key, type, data, meta, fields)
    SELECT $1::text, $2::text, $3::text::integer, before + place, to_timestamp(id_ms / 1000::float8),
      to_timestamp(coalesce(occurred_ms, id_ms) / 1000::float8), id_ms, id_seq, version, key, type, data, meta, fields
    FROM moved, unnest(
      ${list(9, 'bigint')}, ${list(10, 'bigint')}, ${list(11, 'bigint')}, ${list(12, 'bigint')},
      ${list(13)}, ${list(14)}, ${list(15)}, ${list(16)}, ${list(17)}
    ) WITH ORDINALITY AS given (id_ms, id_seq, occurred_ms, version, key, type, data, meta, fields, place)
  )
  SELECT ${DURABLY} FROM moved`;

/** Changes the stream's row, if it still ends at $4. */
const whileAt = (changes: string) =>
  `WITH changed AS (UPDATE streambus_streams SET ${changes} WHERE ${STREAM} AND through = $4::text) SELECT ${DURABLY}`;

const SKIP = whileAt(
  'copied_after = coalesce(copied_after, through), through = $5::text, events = $6::text::bigint - trimmed',
);
const REOPEN = whileAt('copied_after = coalesce(copied_after, through)');
const DECIDE = whileAt('copied_after = NULL, unversioned = greatest(unversioned, $5::text::bigint)');

// A token's record begins with a time, so of two records with the same name the greater is the newer, and wins.
const TAKE_OVER = `
  WITH locked AS (SELECT id FROM ${LOCKED} WHERE copied_after IS NOT NULL), tokens AS (
    INSERT INTO streambus_tokens AS token SELECT id, pair->>0, pair->>1 FROM locked, jsonb_array_elements($4::text::jsonb) AS pair
    ON CONFLICT (stream, name) DO UPDATE SET record = excluded.record WHERE excluded.record > token.record COLLATE "C"
  ), counted AS (
    UPDATE streambus_streams SET open_instances = open_instances + streambus_note_instances(id, $5::text::jsonb, 0)
    WHERE id = (SELECT id FROM locked) AND $5::text <> '[]'
  ) SELECT FROM locked`;

const COMMIT = `SELECT streambus_commit($1::text::jsonb, ${COMMIT_COLUMNS.map((_, at) => `$${at + 2}::text`).join(', ')}) AS reply`;

// This waits for any commit that holds the row lock. It need not be durable: a crash also aborts the commits in flight.
const PASS = `
  WITH passed AS (
    UPDATE streambus_streams SET passed_ms = greatest(passed_ms, $4::text::bigint) WHERE ${STREAM} AND copied_after IS NULL RETURNING through
  ) SELECT through, set_config('synchronous_commit', 'off', true) FROM passed`;

const TOKEN = `SELECT record FROM streambus_tokens WHERE stream = ${STREAM_ID} AND name = $4::text`;

/** $4 is the name to begin after, $5 the time, and $6 how long a business ID is remembered. A record that is renewed meanwhile stays. */
const SWEEP = `
  WITH part AS (
    SELECT name, record FROM streambus_tokens WHERE stream = ${STREAM_ID} AND name > $4::text ORDER BY name LIMIT ${SWEPT_AT_ONCE}
  ), expired AS (
    SELECT ctid FROM streambus_tokens WHERE stream = ${STREAM_ID} AND name > $4::text AND name <= (SELECT max(name) FROM part)
      AND substring(record FROM '^\\d+')::numeric
        + CASE WHEN name ~ '^(\\x01")?${BUSINESS_ID}' THEN $6::text::numeric ELSE 0 END <= $5::text::numeric
    FOR UPDATE SKIP LOCKED
  ), removed AS (DELETE FROM streambus_tokens WHERE ctid = ANY (ARRAY(SELECT ctid FROM expired)) RETURNING 1)
  SELECT max(name) AS last, count(*)::text AS seen, (SELECT count(*) FROM removed)::text AS removed FROM part`;

export class PostgresStreams implements ArchivedStreams {
  constructor(private readonly tables: Tables) {}

  async list(): Promise<ArchivedStream[]> {
    const rows = await this.tables.select<{ json: string }>(LIST, undefined);
    return rows.map(({ json }) => JSON.parse(json) as ArchivedStream);
  }

  async clearNotes(topic: string, partition: number): Promise<void> {
    await this.tables.change(CLEAR_NOTES, undefined, topic, partition);
  }

  async create(stream: StreamRef, start: Pick<ArchiveExtent, 'trimmed' | 'trimmedThrough'>): Promise<void> {
    await this.tables.change(CREATE, stream, start.trimmed, start.trimmedThrough);
  }

  async copy(stream: StreamRef, after: string, entries: readonly ArchiveEntry[]): Promise<boolean> {
    const unversioned = entries.filter(({ version }) => version === undefined).length;
    const summary = [after, entries[0]!.id, entries.at(-1)!.id, entries.length, unversioned];
    return (await this.tables.change(COPY, stream, ...summary, ...columnsOf(entries))).length > 0;
  }

  async skip(stream: StreamRef, after: string, { through, added }: { through: string; added: number }): Promise<void> {
    await this.tables.change(SKIP, stream, after, through, added);
  }

  async reopen(stream: StreamRef, through: string): Promise<void> {
    await this.tables.change(REOPEN, stream, through);
  }

  async takeOver(
    stream: StreamRef,
    { tokens = [], instances = new Map() }: Parameters<ArchivedStreams['takeOver']>[1],
  ): Promise<void> {
    const json = (pairs: Iterable<[string, unknown]>) =>
      JSON.stringify(Array.from(new Map(pairs), ([name, value]) => [storedText(name), value]));
    await this.tables.change(TAKE_OVER, stream, json(tokens), json(instances));
  }

  async decide(stream: StreamRef, through: string, unversioned: number): Promise<void> {
    await this.tables.change(DECIDE, stream, through, unversioned);
  }

  async commit(stream: StreamRef, compose: () => Commit): Promise<CommitReply> {
    const [row] = await this.tables.database.change<{ reply: string }>(COMMIT, () => {
      const commit = compose();
      const { writer, sequence, now, reached, known, allVersioned, fired, refused, instances, expiredMs } = commit;
      const request = this.tables.request(stream, {
        writer,
        sequence,
        now,
        reached,
        allVersioned,
        known: storedKnown(known),
        ...(fired.length + refused.length > 0 && { fired, refused }),
        ...(instances.size > 0 && {
          instances: Array.from(instances, ([id, listing]) => [storedText(id), listing]),
          expiredMs,
        }),
      });
      return [request, ...commitColumns(commit, stream)];
    });
    const reply = JSON.parse(row!.reply) as CommitReply;
    return reply.outcome === 'differs' ? { ...reply, known: knownOf(reply.known) } : reply;
  }

  async pass(stream: StreamRef, nowMs: number): Promise<string | undefined> {
    return (await this.tables.change<{ through: string }>(PASS, stream, nowMs))[0]?.through;
  }

  async token(stream: StreamRef, name: string): Promise<string | undefined> {
    return (await this.tables.select<{ record: string }>(TOKEN, stream, storedText(name)))[0]?.record;
  }

  async sweep(stream: StreamRef, after: string, now: number): Promise<{ last: string; share: number }> {
    type Row = { last: string | null; seen: string; removed: string };
    const [row] = await this.tables.change<Row>(SWEEP, stream, after, now, stream.topic.dedupMs);
    const seen = Number(row!.seen);
    return { last: seen < SWEPT_AT_ONCE ? '' : row!.last!, share: seen && Number(row!.removed) / seen };
  }
}
