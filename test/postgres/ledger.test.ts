import { describe, expect, it } from '@jest/globals';
import { postgresLedger } from 'nestjs-streambus/postgres';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { drivers, noProviders } from './fixtures/drivers.js';
import pg from 'pg';
import { onCleanup } from '../support/cleanup.js';

const DAY = 86_400_000;
const record = { namespace: 'shop', group: 'billing', type: 'order.placed', businessId: 'A1' };

async function setUp(source) {
  const { pool, url } = await freshDatabase();
  await pool.query('CREATE TABLE effects (n int)');
  const ledger = postgresLedger(source(pool)).open(noProviders, 'shop');
  await ledger.prepare();
  const effects = async () => (await pool.query('SELECT n FROM effects')).rowCount;
  return { pool, url, ledger, effects };
}

describe.each([...drivers])('on $name', ({ source, execute }) => {
  const write = async (tx) => {
    await execute(tx, 'INSERT INTO effects VALUES (1)');
  };

  it('runs one of many concurrent calls for a record', async () => {
    const { ledger, effects } = await setUp(source);
    const outcomes = await Promise.all(Array.from({ length: 8 }, () => ledger.runOnce(record, DAY, write)));
    expect(outcomes.filter((outcome) => outcome === 'ran')).toHaveLength(1);
    expect(await effects()).toBe(1);
  });

  it('lets a waiting call run when the first one fails', async () => {
    const { pool, ledger, effects } = await setUp(source);
    let second;
    const first = ledger.runOnce(record, DAY, async (tx) => {
      await write(tx);
      second = ledger.runOnce(record, DAY, write);
      await until(
        'the second call waits',
        async () => (await pool.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount,
      );
      throw new Error('declined');
    });
    await expect(first).rejects.toThrow('declined');
    expect(await second).toBe('ran');
    expect(await effects()).toBe(1);
  });

  it.each(['SELECT 1 / 0', 'ROLLBACK'])('does not count work whose transaction was lost to %s', async (statement) => {
    const { ledger, effects } = await setUp(source);
    const run = ledger.runOnce(record, DAY, async (tx) => {
      await write(tx);
      await execute(tx, statement).catch(() => {});
    });
    await expect(run).rejects.toMatchObject({ code: 'TRANSACTION_ABORTED' });
    expect(await ledger.runOnce(record, DAY, write)).toBe('ran');
    expect(await effects()).toBe(1);
  });

  it('keeps odd business IDs, types, groups and namespaces apart', async () => {
    const { ledger } = await setUp(source);
    const ids = ['a', 'a\0', 'a\0b', 'a\\u0000', '\\x61', "'; --", 'é', 'e\u0301', '💷', '\x01'.repeat(512)];
    const others = [{ type: 'order.paid' }, { group: 'mail' }, { namespace: 'staging' }, {}];
    const records = [...ids.map((businessId) => ({ businessId })), ...others].map((own) => ({ ...record, ...own }));
    for (const outcome of ['ran', 'duplicate']) {
      for (const each of records) expect(await ledger.runOnce(each, DAY, write)).toBe(outcome);
    }
  });

  it('forgets a record after its TTL, and never with an endless one', async () => {
    const { pool, ledger } = await setUp(source);
    await ledger.runOnce(record, DAY, write);
    await pool.query(`UPDATE streambus_ledger SET handled_at = now() - interval '25 hours'`);
    await ledger.sweep(record, Infinity);
    expect(await ledger.runOnce(record, Infinity, write)).toBe('duplicate');
    expect(await ledger.runOnce(record, DAY, write)).toBe('ran');
    expect(await ledger.runOnce(record, DAY, write)).toBe('duplicate');
  });

  it("sweeps only the group's expired records, in bounded steps", async () => {
    const { pool, ledger } = await setUp(source);
    await ledger.runOnce(record, DAY, write);
    await pool.query(`
      INSERT INTO streambus_ledger SELECT 'shop', name, 't', n::text::bytea, now() - interval '2 days'
      FROM generate_series(1, 1500) AS n, unnest(ARRAY['billing', 'mail']) AS name`);
    expect([await ledger.sweep(record, DAY), await ledger.sweep(record, DAY)]).toEqual([true, false]);
    const { rows } = await pool.query('SELECT count(*)::int FROM streambus_ledger GROUP BY group_name ORDER BY 1');
    expect(rows).toEqual([{ count: 1 }, { count: 1500 }]);
  });
});

it('survives the loss of busy and idle connections, and of the reply to a commit', async () => {
  const { url, effects } = await setUp((pool) => pool);
  const proxy = await startProxy(url);
  const pool = new pg.Pool({ connectionString: proxy.url });
  onCleanup(() => pool.end());
  const ledger = postgresLedger<pg.PoolClient>(pool).open(noProviders, 'shop');
  const write = (tx) => tx.query('INSERT INTO effects VALUES (1)');

  const cutShort = ledger.runOnce(record, DAY, async (tx) => {
    await write(tx);
    await pool.query('SELECT 1');
    const ended = new Promise((resolve) => tx.once('end', resolve));
    proxy.cut();
    await ended;
  });
  await expect(cutShort).rejects.toThrow('not queryable');
  await until('the pool has dropped both connections', () => pool.totalCount === 0);

  proxy.restore();
  void proxy.dropNextReply('COMMIT');
  await expect(ledger.runOnce(record, DAY, write)).rejects.toThrow('terminated');
  expect(await ledger.runOnce(record, DAY, write)).toBe('duplicate');
  expect(await effects()).toBe(1);
});

it('survives a connection that Postgres ends just as the pool hands it out', async () => {
  const { pool, ledger } = await setUp((own) => own);
  const heard: boolean[] = [];
  // As when the server's greeting and its last words come in one packet: before the promise of connect() is heard.
  pool.on('acquire', (client) => process.nextTick(() => heard.push(client.listenerCount('error') > 0)));
  await Promise.all(
    ['A1', 'A2', 'A3'].map((businessId) => ledger.runOnce({ ...record, businessId }, DAY, async () => {})),
  );
  expect(new Set(heard)).toEqual(new Set([true]));
});
