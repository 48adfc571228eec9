import { expect, it } from '@jest/globals';
import { startSaga } from '../sagas/fixtures/app.js';
import { checkout, Placed } from '../sagas/fixtures/checkout.js';
import { cliOf, HOSTILE, HOSTILE_SHOWN } from '../support/cli.js';

it('shows sagas and recurring events, and stops one of those', async () => {
  const { bus, namespace, settled, admin } = await startSaga({ providers: [checkout()] });
  await bus.publish(new Placed(HOSTILE));
  await bus.repeat('nightly', new Placed('N'), { cron: '0 3 1 1 *', timeZone: 'Asia/Tokyo' });
  await settled();
  const cli = cliOf(namespace);
  const [status, list, show] = await Promise.all([
    cli.run('status'),
    cli.run('saga list checkout'),
    cli.run(['saga', 'show', 'checkout', HOSTILE]),
  ]);
  expect(status.stdout).toMatch(/checkout +1 .*\n\n.*\nnightly +placed +0 3 1 1 \* \(Asia\/Tokyo\)/);
  expect(list.stdout).toContain(HOSTILE_SHOWN);
  expect(show.stdout).toMatch(/shipped in 30m[^]*"paid": false[^]*placed +placed +charge-requested/);
  expect((await cli.run('repeat stop nightly --yes')).code).toBe(0);
  expect(await admin.recurring()).toEqual([]);
});
