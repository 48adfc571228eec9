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
  expect(show.stdout).toMatch(/shipped in (29|30)m[^]*"paid": false[^]*placed +placed +charge-requested/);
  expect((await cli.run('repeat stop nightly --yes')).code).toBe(0);
  expect(await admin.recurring()).toEqual([]);
});

it("moves an instance's deadline, lists it as overdue, and ends it", async () => {
  const { bus, namespace, settled, admin } = await startSaga({ providers: [checkout()] });
  await bus.publishAll([new Placed('A'), new Placed('B')]);
  await settled();
  await admin.pause('checkout');
  const cli = cliOf(namespace);
  expect((await cli.run('saga deadline checkout A shipped --at 2020-01-01T00:00:00Z')).code).toBe(0);
  const [overdue, paged, doctor, unknown] = await Promise.all(
    ['saga list checkout --overdue', 'saga list checkout --limit 1', 'doctor', 'saga end checkout C --yes'].map(
      (line) => cli.run(line),
    ),
  );
  expect(overdue.stdout.match(/^[AB] /gm)).toEqual(['A ']);
  expect((await cli.run(/More: streambus (.*)/.exec(paged.stdout)![1]!)).stdout.match(/^[AB] /gm)).toEqual(['B ']);
  expect(doctor.stdout).toContain('1 instance overdue');
  expect([unknown.code, unknown.stderr]).toEqual([1, expect.stringContaining('no instance "C"')]);
  expect((await cli.json('saga end checkout A --yes')).value).toEqual({ ended: true });
});
