import { expect, it } from '@jest/globals';
import { Apply, Projection, Projections } from 'nestjs-streambus';
import { compiledPath } from '../../scripts/lib/compiled-path.mjs';
import { Registered } from '../changing/fixtures/customers.js';
import { startApp } from '../support/app.js';
import { cliOf } from '../support/cli.js';
import { Paid, paid } from '../support/events.js';
import { group } from '../support/groups.js';

it('checks a build against the stored history, and exits with 1 if something would break', async () => {
  const { bus, namespace } = await startApp({ providers: [group('billing', {}, () => {})] });
  const [first] = await bus.publishAll([paid('A', 1), paid('A', 2)]);
  const check = (env) => cliOf(namespace, env).run(['check', '--app', compiledPath('test/cli/fixtures/next-build.ts')]);
  const [careless, strict, careful, miswired] = await Promise.all([
    check({}),
    check({ CAREFUL: '1', LEAST: '2' }),
    check({ CAREFUL: '1' }),
    check({ CAREFUL: '1', TWICE: '1' }),
  ]);
  expect(careless.stdout).toMatch(
    /2 events of type "paid", for which there is no class[^]*breaks +Group "invoicing" would start afresh.*formerly: 'billing'/,
  );
  expect(strict.stdout).toContain(`payments/${first.id} (paid): Invalid paid event: pence must not be less than 2`);
  expect(careful.stdout).toBe('Read 2 events. Nothing would break.\n');
  expect(miswired.stdout).toMatch(/breaks .*Other/);
  expect([careless.code, strict.code, careful.code, miswired.code]).toEqual([1, 1, 0, 1]);
});

it('shows a repair before it makes it', async () => {
  let factor = 2;
  @Projection('balances', { perKey: true })
  class Balances {
    @Apply(Paid) paid({ account, pence }, { view }) {
      view.set(account, factor * pence);
    }
  }
  const { bus, get, namespace } = await startApp({ providers: [Balances] });
  await get(Projections)
    .view('balances')
    .get('A', { after: await bus.publish(paid('A', 7)) });
  factor = 1;
  expect((await cliOf(namespace).run('repair balances --key A --dry-run')).stdout).toMatch(
    /Before +14\nAfter +7[^]*would change 1 document/,
  );
  expect((await cliOf(namespace).run('repair balances --key A')).stdout).toMatch(/ Changed 1 document/);
  expect(await get(Projections).view('balances').get('A')).toBe(7);
});

it('shows personal fields only with the key store, and erases them', async () => {
  const { bus, namespace } = await startApp({ personalData: { keys: 'redis' } });
  await bus.publish(new Registered('A'));
  const cli = cliOf(namespace);
  const email = async (flags = '') =>
    JSON.parse((await cli.json(`trace customers A${flags}`)).value.events[0].fields.data).email;
  expect(await Promise.all([email(), email(' --keys redis')])).toEqual(['[hidden]', 'secret-A@example.com']);
  expect((await cli.run('erase A --yes')).stderr).toContain('--keys');
  expect((await cli.run('erase A --yes --keys redis')).stdout).toBe('Erased A.\n');
  expect(await email(' --keys redis')).toBe(null);
});
