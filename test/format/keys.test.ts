import { expect, it } from '@jest/globals';
import { postgresKeyStore } from 'nestjs-streambus/postgres';
import { startArchived } from '../archive/fixtures/archived.js';
import { Customer } from '../changing/fixtures/customers.js';
import { newNamespace } from '../support/app.js';
import { startChild } from '../support/child.js';
import { cliOf } from '../support/cli.js';
import { freshDatabase } from '../support/postgres.js';

it('upgrades a released application that has its keys in Redis beside an archive', async () => {
  const namespace = newNamespace();
  const { url: database, pool } = await freshDatabase();
  const old = startChild('test/format/fixtures/personal-pod.ts', {
    args: [JSON.stringify({ namespace, database })],
    release: true,
  });
  await old.waitFor('it has booted', ({ booted }) => booted);
  const cli = cliOf(namespace, { STREAMBUS_KEYS: database });
  expect((await cli.run('keys move --yes')).stderr).toContain('an earlier release still runs');
  await old.kill();

  expect(await cli.run('keys move --yes')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Moved 1 key and 1 erasure.'),
  });
  const { store } = await startArchived({
    namespace,
    database,
    topics: { customers: { archive: true } },
    personalData: { keys: postgresKeyStore(pool) },
  });
  const emailOf = async (customer: string) => (await store.load(Customer, customer)).state.email;
  expect([await emailOf('A'), await emailOf('B')]).toEqual(['secret-A@example.com', null]);
  expect(await cli.run('erase A --yes')).toMatchObject({ code: 0, stdout: 'Erased A.\n' });
  expect(await emailOf('A')).toBeNull();
}, 90_000);
