import { expect, it } from '@jest/globals';
import { postgresSchema } from 'nestjs-streambus/postgres';
import { archiveTables } from '../../libs/streambus/src/postgres/archiving/archive-tables.js';
import { COMMIT_COLUMNS } from '../../libs/streambus/src/postgres/archiving/functions.js';
import * as archived from '../../libs/streambus/src/postgres/archiving/statements.js';
import { HAS_ANY } from '../../libs/streambus/src/postgres/consuming/ledger.js';
import { projectionTables } from '../../libs/streambus/src/postgres/projecting/projection-tables.js';
import * as sql from '../../libs/streambus/src/postgres/projecting/statements.js';
import { freshDatabase } from '../support/postgres.js';

const ROWS = 20_000;
const SOME_IDS = JSON.stringify(Array.from({ length: 100 }, (_, n) => (n * 7).toString(16).padStart(8, '0')));

const passedOver = (node) =>
  (node['Rows Removed by Filter'] ?? 0) * node['Actual Loops'] +
  (node.Plans ?? []).reduce((sum, child) => sum + passedOver(child), 0);

// A rebuild's generation is newer than the table's statistics, so the planner takes it to be empty.
it.each(['never', 'before the rebuild', 'after it'])(
  'reads no more than it needs of a generation, with tables analysed %s',
  async (analysed) => {
    const { pool } = await freshDatabase();
    for (const statement of projectionTables.steps.flat()) await pool.query(statement);
    await pool.query('ALTER TABLE streambus_documents SET (autovacuum_enabled = off)');
    for (const generation of [1, 2]) {
      await pool.query(
        `INSERT INTO streambus_documents SELECT 'shop', 'totals', $1, int4send(n), '1' FROM generate_series(0, ${ROWS}) n`,
        [generation],
      );
      if (analysed === (generation === 1 ? 'before the rebuild' : 'after it')) await pool.query('ANALYZE');
    }

    for (const [statement, ...more] of [
      [sql.lookUp('streambus_documents'), SOME_IDS],
      [sql.deleteListed('streambus_documents'), SOME_IDS],
      [sql.dropSome('streambus_documents')],
    ]) {
      const { rows } = await pool.query(`EXPLAIN (ANALYZE, FORMAT JSON) ${statement}`, [
        'shop',
        'totals',
        '2',
        ...more,
      ]);
      expect({ statement, passedOver: passedOver(rows[0]['QUERY PLAN'][0].Plan) }).toEqual({
        statement,
        passedOver: 0,
      });
    }
  },
);

it.each(['never', 'before the group began', 'since'])(
  "finds business IDs under a type's other names without reading the ledger, with the table analysed %s",
  async (analysed) => {
    const { pool } = await freshDatabase();
    await pool.query(`${postgresSchema('ledger')} ALTER TABLE streambus_ledger SET (autovacuum_enabled = off)`);
    for (const group of ['older', 'billing']) {
      await pool.query(
        `INSERT INTO streambus_ledger (namespace, group_name, type, business_id)
         SELECT 'shop', $1, 'paid', int4send(n) FROM generate_series(0, ${ROWS}) n`,
        [group],
      );
      if (analysed === (group === 'older' ? 'before the group began' : 'since')) await pool.query('ANALYZE');
    }
    const params = ['shop', 'billing', '60000', '["sold","paid"]', JSON.parse(SOME_IDS).join()];
    expect((await pool.query(HAS_ANY, params)).rowCount).toBe(100);
    const { rows } = await pool.query(`EXPLAIN (ANALYZE, FORMAT JSON) ${HAS_ANY}`, params);
    expect(passedOver(rows[0]['QUERY PLAN'][0].Plan)).toBeLessThanOrEqual(200);
  },
);

const mostRows = (node) => Math.max(node['Actual Rows'], ...(node.Plans ?? []).map(mostRows));

it.each(['never', 'before the rebuild', 'after it'])(
  'reads one page of an index, with tables analysed %s',
  async (analysed) => {
    const { pool } = await freshDatabase();
    for (const statement of projectionTables.steps.flat()) await pool.query(statement);
    for (const table of ['documents', 'indexed'])
      await pool.query(`ALTER TABLE streambus_${table} SET (autovacuum_enabled = off)`);
    for (const generation of [1, 2]) {
      const rows = (columns: string) =>
        `SELECT 'shop', 'totals', ${generation}, ${columns} FROM generate_series(0, ${ROWS}) n`;
      await pool.query(`INSERT INTO streambus_documents ${rows(`n::text::bytea, '1'`)}`);
      await pool.query(
        `INSERT INTO streambus_indexed ${rows(`md5(n::text)::bytea || decode('00', 'hex') || n::text::bytea`)}`,
      );
      if (analysed === (generation === 1 ? 'before the rebuild' : 'after it')) await pool.query('ANALYZE');
    }
    for (const statement of [sql.SCAN_UP, sql.SCAN_DOWN]) {
      const { rows } = await pool.query(`EXPLAIN (ANALYZE, FORMAT JSON) ${statement}`, [
        'shop',
        'totals',
        '2',
        '33',
        '39',
        '51',
      ]);
      const { Plan } = rows[0]['QUERY PLAN'][0];
      expect([mostRows(Plan), passedOver(Plan)]).toEqual([52, 0]);
    }
  },
);

it.each(['never', 'before the topic', 'after it'])(
  'reads no more than it needs of the archive, with tables analysed %s',
  async (analysed) => {
    const { pool } = await freshDatabase();
    for (const statement of archiveTables.steps.flat()) await pool.query(statement);
    await pool.query('ALTER TABLE streambus_events SET (autovacuum_enabled = off)');
    for (const topic of ['old', 'new']) {
      await pool.query(
        `INSERT INTO streambus_events SELECT n, 0, n, n / 100, now(), now(), 0, 'shop', $1, n % 100, 'paid', '{}' FROM generate_series(1, ${ROWS}) n`,
        [topic],
      );
      if (analysed === (topic === 'old' ? 'before the topic' : 'after it')) await pool.query('ANALYZE');
    }
    for (const [statement, ...more] of [
      [archived.VERSIONS, '7\x1fnobody'],
      [archived.PAGE, '99999', '0', '5', '0', '50', '99999'],
    ]) {
      const { rows } = await pool.query(`EXPLAIN (ANALYZE, FORMAT JSON) ${statement}`, ['shop', 'new', '0', ...more]);
      const { Plan } = rows[0]['QUERY PLAN'][0];
      expect(passedOver(Plan) + mostRows(Plan)).toBeLessThanOrEqual(300);
    }

    // A function's plans are hidden, but not the blocks that it reads. The first call also reads the catalog.
    const asks = [
      { ask: '1', namespace: 'shop', topic: 'new', partition: 0, key: '7', first: 1, most: 50, bytes: 1e6 },
    ];
    const explain = () =>
      pool.query('EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM streambus_key_pages($1)', [
        JSON.stringify(asks),
      ]);
    const { Plan } = (await explain().then(explain)).rows[0]['QUERY PLAN'][0];
    expect(Plan['Actual Rows']).toBe(50);
    expect(Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks']).toBeLessThan(100);
  },
);

const STREAM = { namespace: 'shop', topic: 'payments', partition: 0 };
const FILL = [
  `INSERT INTO streambus_tokens SELECT $1, 'b' || n, '1-' || n FROM generate_series($2::int, $3) n`,
  `INSERT INTO streambus_group_rows SELECT $1, 'billing', n, '1' FROM generate_series($2::int, $3) n`,
  `INSERT INTO streambus_instances SELECT $1, n, n, n, n FROM generate_series($2::int, $3) n`,
  `INSERT INTO streambus_schedules (stream, id, due_ms, refused, name, record)
   SELECT $1::int, '1-' || n, n, false, $1::int || ' ' || n, '' FROM generate_series($2::int, $3) n`,
];

/** A call of each function that changes the archive. Between them they touch the rows numbered `n` and `n + 1`. */
function changesAt(n: number): [string, unknown[]][] {
  const request = (fields: object) => JSON.stringify({ ...STREAM, writer: 'pod', now: 9, ...fields });
  const commit = request({
    sequence: 2 * n,
    reached: 0,
    known: { [`b${n}`]: [`1-${n}`, null] },
    fired: [`1-${n}`],
    refused: [`1-${n + 1}`],
    instances: [[`${n}`, {}]],
    expiredMs: 0,
  });
  const given = { tokens: `b${n}`, token_places: '1', key_places: '0', ranks: '1', types: 'paid', payloads: '{}' };
  const columns = COMMIT_COLUMNS.map(([name]) => given[name] ?? '');
  const changes = [{ dueMs: 9, record: '', name: `1 ${n + 2}`, token: `s${n}`, forMs: 9 }];
  const save = { ...STREAM, name: 'billing', after: 'r', revision: 'r', place: '', rows: [[`${n}`, '2']] };
  return [
    [`streambus_commit($1, ${columns.map((_, at) => `$${at + 2}`).join()})`, [commit, ...columns]],
    ['streambus_schedule($1)', [request({ sequence: 2 * n + 1, changes })]],
    ['streambus_cancel($1)', [request({ id: `1-${n + 3}`, call: n })]],
    [`streambus_save_groups('shop', $1)`, [JSON.stringify([save])]],
  ];
}

// A connection keeps a function's plans while the tables grow.
it.each([0, 10, 200, 2_000])('changes the archive without scanning it, with plans made for %i rows', async (small) => {
  const { pool } = await freshDatabase();
  const client = await pool.connect();
  const fill = async (...params: number[]) => {
    for (const statement of FILL) await client.query(statement, params);
  };
  try {
    await client.query(`${postgresSchema('archive')}
      INSERT INTO streambus_streams (namespace, topic, partition, through, trimmed, trimmed_through, copied_after)
      VALUES ('shop', 'payments', 0, '0-0', 0, '0-0', NULL);
      INSERT INTO streambus_groups VALUES (1, 'billing', 'r', '')`);
    for (const table of ['tokens', 'group_rows', 'instances', 'schedules'])
      await client.query(`ALTER TABLE streambus_${table} SET (autovacuum_enabled = off)`);
    for (let other = 2; other < 2 + small / 5; other++) await fill(other, 1, 5);
    if (small > 0) await client.query('ANALYZE');
    await fill(1, 1, 4);
    for (const [call, params] of changesAt(1))
      expect((await client.query(`SELECT ${call} AS reply`, params)).rows[0].reply).toMatch(/committed|yes|true/);

    await fill(1, 5, 2 * ROWS);
    for (const [call, params] of changesAt(100)) {
      const { rows } = await client.query(`EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT ${call}`, params);
      const { Plan } = rows[0]['QUERY PLAN'][0];
      const blocks = Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks'];
      expect({ call, blocks: Math.max(blocks, 150) }).toEqual({ call, blocks: 150 });
    }
  } finally {
    client.release();
  }
});
