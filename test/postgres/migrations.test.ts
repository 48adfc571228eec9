import { expect, it } from '@jest/globals';
import { postgresLedger, postgresSchema } from 'nestjs-streambus/postgres';
import { openDatabase } from '../../libs/streambus/src/postgres/database.js';
import { migrate } from '../../libs/streambus/src/postgres/migrations.js';
import { freshDatabase } from '../support/postgres.js';
import { drivers, noProviders } from './fixtures/drivers.js';

const prepare = (source, options = {}) => postgresLedger(source, options).open(noProviders, 'shop').prepare();
const versions = async (pool) => (await pool.query('SELECT * FROM streambus_migrations ORDER BY 1')).rows;
const invalid = (text) => ({ code: 'INVALID_CONFIG', message: expect.stringContaining(text) });

it.each([...drivers])('creates the tables once when ten pods boot together on $name', async ({ source }) => {
  const { pool } = await freshDatabase({ options: '-c default_transaction_isolation=serializable' });
  await Promise.all(Array.from({ length: 10 }, () => prepare(source(pool))));
  expect(await versions(pool)).toEqual(['ledger', 'positions'].map((component) => ({ component, version: 1 })));
});

it('applies only the new steps, and none of them if one fails', async () => {
  const { pool } = await freshDatabase();
  const upTo = (...steps) => migrate(openDatabase(pool, noProviders, 'test'), { name: 'notes', steps }, true);
  const create = ['CREATE TABLE notes (a text)'];
  const widen = ['ALTER TABLE notes ADD b text'];
  await upTo(create);
  await expect(upTo(create, widen, ['nonsense'])).rejects.toThrow('syntax error');
  await upTo(create, widen);
  expect((await pool.query('SELECT * FROM notes')).fields.map(({ name }) => name)).toEqual(['a', 'b']);
  expect(await versions(pool)).toEqual([{ component: 'notes', version: 2 }]);
});

it('refuses tables of a newer version', async () => {
  const { pool } = await freshDatabase();
  await prepare(pool);
  await pool.query('UPDATE streambus_migrations SET version = 99');
  await expect(prepare(pool)).rejects.toMatchObject(invalid('version 99'));
});

it('creates nothing with createTables off, and accepts tables made from the offered SQL', async () => {
  const { pool } = await freshDatabase();
  await expect(prepare(pool, { createTables: false })).rejects.toMatchObject(invalid("postgresSchema('ledger'"));
  await expect(versions(pool)).rejects.toThrow('does not exist');

  await pool.query(postgresSchema('ledger') + postgresSchema('positions') + postgresSchema('outbox'));
  await prepare(pool, { createTables: false });
  expect((await versions(pool)).map(({ component }) => component)).toEqual(['ledger', 'outbox', 'positions']);
  expect(postgresSchema('ledger', { from: 1 })).toBe('');
});

it('names a source, an option or a store that it does not know', () => {
  expect(() => prepare({ host: 'localhost' })).toThrow('expected a pg Pool');
  expect(() => prepare(undefined)).toThrow('expected a pg Pool');
  expect(() => prepare('POOL', { createTable: false })).toThrow('createTable');
  expect(() => postgresSchema('legder' as 'ledger')).toThrow('"ledger"');
});
