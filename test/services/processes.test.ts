import { beforeAll, describe, expect, it } from '@jest/globals';
import { compiledPath } from '../../scripts/lib/compiled-path.mjs';
import { connect } from '../support/app.js';
import { until } from '../support/until.js';
import { startServices } from './fixtures/services.js';

const APP = compiledPath('test/services/fixtures/app.ts');
const range = (from: number, to: number) => Array.from({ length: to - from }, (_, n) => `o${from + n}`);

it("refuses a second service's group by name, and hands it over with nothing lost or doubled", async () => {
  const { orders, billing, launch, start, cli, admin, namespace } = await startServices();
  const refused = launch('mailer');
  expect((await refused.exited).code).toBe(1);
  expect(refused.stderr).toContain(
    'The group "notifications" belongs to service "billing", and this is service "mailer"',
  );
  const handOver = () => cli.run('service hand-over notifications --to mailer');
  expect(await handOver()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('still run by service "billing"'),
  });

  orders.send(range(0, 500));
  await until('some have run', () => billing.notified().length > 1);
  await billing.stop();
  orders.send(range(500, 600));
  await start('billing', 'handed-over');
  expect(await handOver()).toMatchObject({ code: 0 });
  const mailer = await start('mailer');
  const all = () => [...billing.notified(), ...mailer.notified()];
  await until('all have run', () => all().length >= 601);
  expect([all().length, new Set(all())]).toEqual([601, new Set(['first', ...range(0, 600)])]);

  await orders.stop();
  expect((await cli.json('catalog')).value).toEqual({
    services: [
      {
        name: 'billing',
        state: 'up',
        processes: 1,
        lastSeen: expect.any(String),
        readers: [{ kind: 'projection', name: 'totals' }],
      },
      {
        name: 'mailer',
        state: 'up',
        processes: 1,
        lastSeen: expect.any(String),
        readers: [{ kind: 'group', name: 'notifications' }],
      },
      { name: 'orders', state: 'down', processes: 0, lastSeen: expect.any(String), readers: [] },
    ],
    types: [
      {
        topic: 'orders',
        type: 'order.placed',
        formerly: [],
        schema: 1,
        personal: [],
        publishers: [{ service: 'orders', schema: 1 }],
        readers: [
          { service: 'billing', kind: 'projection', name: 'totals', schema: 1 },
          { service: 'mailer', kind: 'group', name: 'notifications', schema: 1 },
        ],
      },
    ],
  });
  expect((await cli.run('catalog')).stdout).toMatch(
    /orders +order.placed +1 +orders +billing\/totals, mailer\/notifications/,
  );
  expect(JSON.stringify(await connect().hgetall(`${namespace}:{${namespace}::registry}:catalog`))).not.toContain(
    'secret',
  );

  expect((await cli.run('service retire mailer')).code).toBe(1);
  expect((await cli.run('service retire orders')).code).toBe(0);
  expect((await admin.catalog()).services.at(-1)).toMatchObject({ name: 'orders', state: 'retired' });
  expect((await cli.run('service forget orders --yes')).code).toBe(0);
  expect(await admin.catalog()).toMatchObject({
    services: [{ name: 'billing' }, { name: 'mailer' }],
    types: [{ publishers: [] }],
  });
}, 120_000);

describe('check', () => {
  let services: Awaited<ReturnType<typeof startServices>>;
  beforeAll(async () => void (services = await startServices()));

  async function check(SERVICE: string, CHANGE?: string) {
    const { code, value } = await services.cli.json(`check --app ${APP}`, { env: { SERVICE, CHANGE } });
    return {
      code,
      misfits: value.misfits,
      found: value.misfits.filter(({ reader }) => reader?.name === 'notifications'),
    };
  }

  it.each([
    ['orders', 'removed', 'email', 'the reader requires it'],
    ['orders', 'loosened', 'email', 'may leave it out'],
    ['orders', 'retyped', 'pence', 'published as string, and the reader takes integer'],
    ['orders', 'schema', undefined, 'it has schema 2, and the reader knows 1'],
    ['orders', 'renamed', undefined, 'has the new type "order.made"'],
    ['orders', 'stored-anew', undefined, 'a name that the reader does not know'],
    ['orders', 'personal', 'email', 'has no key store'],
    ['billing', 'required', 'note', 'the reader requires it'],
    ['billing', 'retyped', 'pence', 'published as integer, and the reader takes string'],
    ['billing', 'schema', undefined, 'no upcast'],
    ['billing', 'renamed', undefined, 'takes "order.made" in its place'],
  ])('fails a build of %s with the change "%s"', async (service, change, field, cause) => {
    const { code, found } = await check(service, change);
    expect([code, found.length, found[0].field]).toEqual([1, 1, field]);
    expect(found[0]).toMatchObject({
      kind: 'incompatible',
      type: expect.stringMatching(/^order\./),
      publisher: 'orders',
      reader: { service: 'billing', kind: 'group' },
      message: expect.stringContaining(cause),
      remedy: expect.any(String),
    });
  });

  it.each([
    ['orders', 'optional'],
    ['orders', 'formerly'],
    ['billing', 'optional'],
    ['billing', 'removed'],
  ])('passes a build of %s with the change "%s"', async (service, change) => {
    expect(await check(service, change)).toMatchObject({ code: 0, misfits: [] });
  });

  it('finds a collision before the deploy', async () => {
    expect(await check('mailer')).toMatchObject({ code: 1, misfits: [{ kind: 'refused-boot' }] });
  });

  it('counts a reader that is down, and not one that is retired', async () => {
    await services.billing.stop();
    expect((await check('orders', 'schema')).code).toBe(1);
    await services.admin.retireService('billing');
    expect(await check('orders', 'schema')).toMatchObject({ code: 0, misfits: [] });
  });
});
