import { expect, it } from '@jest/globals';
import { BusAdmin, BusHealth, ConsumerGroup, Handle, Projections } from 'nestjs-streambus';
import { StreamBusClient } from 'nestjs-streambus/microservices';
import { postgresArchive } from 'nestjs-streambus/postgres';
import { lastValueFrom } from 'rxjs';
import { startArchived } from '../archive/fixtures/archived.js';
import { totals } from '../projecting/fixtures/projections.js';
import { BRISK, connect, startApp, warnings } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, Paid, paid, Refunded } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const idle = (name: string, events: any[] = [Paid]) => group(name, {}, () => {}, events);
const servicesOf = async (admin: BusAdmin) =>
  (await admin.catalog()).services.map(({ name, state, readers }) =>
    [name, state, ...readers.map((reader) => reader.name)].join(' '),
  );

function sms(...events: any[]) {
  @ConsumerGroup('notifications')
  class Sms {
    send() {}
  }
  for (const event of events) Handle(event)(Sms.prototype, 'send', {});
  return Sms;
}

it.each([
  ['have nothing else in common', [idle('notifications'), idle('shipping')]],
  ['handle other types with other classes', [sms(Paid, Clicked)]],
])(
  'refuses the second of two unnamed applications that share a group and %s, and leaves no trace of it',
  async (_, providers) => {
    const first = await startApp({ providers: [idle('notifications', [Paid, Refunded]), idle('billing')] });
    const { namespace } = first;
    await expect(startApp({ namespace, providers })).rejects.toThrow(
      /"notifications" is also run by an application that names no service/,
    );
    await expect(startApp({ namespace, providers, service: 'named' })).rejects.toThrow('is also run by');
    expect((await first.get(BusAdmin).status()).groups.map(({ name, types }) => `${name} ${types.join()}`)).toEqual([
      'billing paid',
      'notifications paid,refunded',
    ]);
    await first.close();
    await startApp({ namespace, providers });
  },
);

it('lets a rolling deploy add and remove handlers and groups, or name its service', async () => {
  const { namespace } = await startApp({
    providers: [idle('notifications', [Paid, Clicked]), idle('billing'), idle('old')],
  });
  const providers = [idle('notifications', [Paid, Refunded]), idle('billing'), idle('new')];
  for (const more of [{}, { service: 'shop' }, { consume: ['notifications'] }])
    expect(warnings((await startApp({ namespace, providers, ...more })).logs, /also run/)).toEqual([]);
});

it('says so while it cannot tell two applications from a renamed class', async () => {
  const first = await startApp({ providers: [idle('notifications')] });
  const second = await startApp({ namespace: first.namespace, providers: [sms(Paid)] });
  const findings = async () =>
    (await second.get(BusAdmin).doctor()).findings.filter(({ check }) => check === 'services');
  expect(warnings(second.logs, /also run .* with other classes/)).toHaveLength(1);
  expect(await findings()).toMatchObject([{ level: 'warning' }]);
  await first.close();
  expect(await findings()).toEqual([]);
});

it('gives a group to exactly one of two services that boot at once, and frees its name with its removal', async () => {
  const { namespace, get } = await startApp();
  const boot = (service: string) => startApp({ namespace, service, providers: [idle('notifications')] });
  const outcomes = await Promise.allSettled(['a', 'b'].map(boot));
  const winner = outcomes.findIndex(({ status }) => status === 'fulfilled');
  expect(outcomes.map(({ status }) => status).toSorted()).toEqual(['fulfilled', 'rejected']);
  await (outcomes[winner] as any).value.close();
  await expect(boot('c')).rejects.toThrow('belongs to service');
  await get(BusAdmin).removeGroup('notifications');
  await boot('c');
  expect((await servicesOf(get(BusAdmin))).slice(1)).toEqual([`${'ab'[winner]} down`, 'c up notifications']);
});

it("reads another service's projection only by that service's name", async () => {
  const { namespace, bus } = await startApp({ service: 'billing', providers: [totals()] });
  const after = await bus.publish(paid('A', 5));
  await expect(startApp({ namespace, service: 'stats', providers: [totals()] })).rejects.toThrow(
    'The projection "totals" belongs',
  );
  for (const more of [{}, { providers: [totals()], consume: false }]) {
    const projections = (await startApp({ namespace, service: 'stats', ...more })).get(Projections);
    await expect(projections.view('totals').get('A')).rejects.toThrow("use view('totals', { service: 'billing' })");
    expect(await projections.view('totals', { service: 'billing' }).get('A', { after })).toBe(5);
  }
  expect(await (await startApp({ namespace })).get(Projections).view('totals').get('A')).toBe(5);
});

it("keeps a stopped worker's group when its service's other pods boot, and forgets builds that are replaced", async () => {
  const [service, providers] = ['shop', [idle('billing'), idle('shipping')]];
  const worker = await startApp({ service, providers });
  const { namespace } = worker;
  await worker.close();
  const { get } = await startApp({ namespace, service, providers, consume: false });
  expect(await servicesOf(get(BusAdmin))).toEqual(['shop up billing shipping']);
  await startApp({ namespace, service, providers: [idle('billing', [Refunded]), idle('shipping')] });
  const readers = (await get(BusAdmin).catalog()).types.map(({ type, readers }) => [
    type,
    ...readers.map(({ name }) => name),
  ]);
  expect(readers).toEqual([
    ['paid', 'shipping'],
    ['refunded', 'billing'],
  ]);
  const fields = await connect().hkeys(`${namespace}:{${namespace}::registry}:catalog`);
  expect(fields.filter((field) => field.startsWith('build'))).toHaveLength(2);
});

it('lists what a script or a client has published just before it closed, and changes nothing for later events', async () => {
  const script = await startApp({ service: 'script' });
  const { namespace } = script;
  await script.bus.publish(new Clicked('home'));
  await script.close();
  const client = new StreamBusClient({ redis: redisUrl(), namespace, service: 'client', logger: false });
  await lastValueFrom(client.emit('pinged', {}));
  await client.close();

  const { bus, get } = await startApp({ namespace, service: 'shop' });
  await bus.publish(paid('A'));
  const publishers = async () =>
    (await get(BusAdmin).catalog()).types.map(({ type, publishers: [first] }) => `${type} ${first!.service}`);
  await until('it is listed', async () => (await publishers()).length === 3);
  expect(await publishers()).toEqual(['clicked script', 'pinged client', 'paid shop']);
  const revision = () => connect().hget(`${namespace}:{${namespace}::registry}:catalog`, 'revision');
  const before = await revision();
  for (let n = 2; n < 20; n++) await bus.publish(paid('A', n));
  expect(await revision()).toBe(before);
  await get(BusAdmin).forgetService('script', { type: 'clicked' });
  expect(await publishers()).toHaveLength(2);
});

it('comes back from the running pods after Redis is lost', async () => {
  const { url: redis } = await startRedis();
  const { bus, get, namespace } = await startApp({
    redis,
    timing: BRISK,
    service: 'billing',
    providers: [idle('notifications')],
  });
  await bus.publish(paid('A'));
  const isWhole = async () => (await get(BusAdmin).catalog()).types[0]!.publishers.length === 1;
  await until('it is listed', isWhole);
  await connect(redis).flushall();
  await until('it is back', isWhole);
  await expect(startApp({ redis, namespace, service: 'mailer', providers: [idle('notifications')] })).rejects.toThrow(
    'belongs',
  );
});

it('has a service that is down, and a hand-over, again from the archive', async () => {
  const { url: redis } = await startRedis();
  const billing = await startArchived({
    redis,
    service: 'billing',
    providers: [idle('notifications'), idle('invoices')],
  });
  const shared = { redis, namespace: billing.namespace, database: billing.database };
  const { admin, bus, pool } = await startArchived({ ...shared, service: 'orders' });
  await bus.publish(paid('A'));
  await until('it has run', async () => (await figuresOf(admin, 'notifications')).succeeded === 1);
  await billing.close();
  const operator = BusAdmin.connect({ redis, namespace: shared.namespace });
  await operator.handOver('notifications', 'mailer').finally(() => operator.close());
  const saved = async () =>
    (await pool.query(`SELECT json FROM streambus_records WHERE name = 'catalog'`)).rows[0].json;
  await until('the archive has it', async () => (await saved()).includes('"owner group:notifications":"mailer"'));

  await connect(redis).flushall();
  await expect(startArchived({ ...shared, service: 'other', providers: [idle('notifications')] })).rejects.toThrow(
    'service "mailer"',
  );
  await until(
    'all is back',
    async () => (await servicesOf(admin)).join() === 'billing down invoices,mailer down notifications,orders up',
  );
});

it('gives a group back to its service when another has claimed it after a loss of Redis, and stops that one', async () => {
  const server = await startRedis();
  const [link, ran] = [await startProxy(server), [] as string[]];
  const runs = (service: string) => ({
    service,
    timing: BRISK,
    providers: [group('billing', {}, () => ran.push(service))],
  });
  const { namespace, bus } = await startApp({ redis: link.url, ...runs('owner') });
  link.cut();
  await connect(server.url).flushall();
  const other = await startApp({ redis: server.url, namespace, ...runs('other') });
  link.restore();
  await until('it has stopped', () =>
    other.get(BusHealth).liveness().problems.bus?.includes('belongs to service "owner"'),
  );
  await until('it has left', async () => (await figuresOf(other.get(BusAdmin), 'billing')).consumers === 1);
  for (let n = 0; n < 20; n++) await bus.publish(paid(`K${n}`));
  await until('all have run', () => ran.length === 20);
  expect(new Set(ran)).toEqual(new Set(['owner']));
});

it('keeps a hand-over through a loss of Redis, and counts its reader meanwhile', async () => {
  const server = await startRedis();
  const { namespace, pool, close } = await startArchived({
    redis: server.url,
    service: 'old',
    providers: [idle('billing')],
  });
  await close();
  const admin = BusAdmin.connect({ redis: server.url, namespace, archive: postgresArchive(pool) });
  onCleanup(() => admin.close());
  await admin.handOver('billing', 'new');
  await admin.retireService('old');
  await connect(server.url).flushall();
  await admin.restore();
  expect(await servicesOf(admin)).toEqual(['new down billing', 'old retired']);
});
