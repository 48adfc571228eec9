import { expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-streambus';
import { totals } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { call, mountDashboard } from '../support/dashboard.js';
import { paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

it('makes a change once, however many pods receive its request', async () => {
  const first = await mountDashboard({ unprotected: true }, { providers: [totals()] });
  const second = await mountDashboard({ unprotected: true }, { namespace: first.namespace });
  await until('it is live', async () => (await first.admin.projections.statusOf('totals')).state === 'live');
  const send = ({ origin }) =>
    call(
      `${origin}/streambus`,
      'POST startJob',
      { name: 'totals', job: { kind: 'replay' } },
      { 'x-streambus-request': 'one' },
    );
  await Promise.all([first, second, first].map(send));
  const { body } = await send(second);
  expect((await first.admin.projections.statusOf('totals')).jobs.map(({ id }) => id)).toEqual([body.id]);
});

it('keeps a day of samples, whatever the number of pods', async () => {
  const options = { providers: [group('billing', {}, () => {})], timing: { sampleMs: 50 } };
  const { bus, namespace } = await startApp(options);
  await startApp({ ...options, namespace });
  const redis = connect();
  const key = `${namespace}::samples:billing`;
  await redis.rpush(key, ...Array<string>(1_440).fill('1 0 0 0 0 0 0'));
  await bus.publish(paid('A'));
  const { origin } = await mountDashboard({ unprotected: true }, { namespace });
  const samples = await until('there are samples', async () => {
    const { body } = await call(`${origin}/streambus`, 'GET samples', { group: 'billing' });
    return body.samples.length > 9 && body.samples.at(-1).succeeded === 1 && body.samples;
  });
  expect(samples.at(-1)).toMatchObject({ published: 1, failed: 0, lag: 0, dead: 0 });
  expect(new Set(samples.map(({ atMs }) => Math.floor(atMs / 50))).size).toBe(samples.length);
  await until('it is cut to a day', async () => (await redis.llen(key)) === 1_440);
  expect(await redis.pttl(key)).toBeGreaterThan(86_000_000);
});

it('searches dead letters by error in steps, between which Redis serves others', async () => {
  const server = await startRedis();
  const billing = group('billing', {}, ({ account }) => {
    throw new PermanentError(account === 'K1999' ? 'VAT' : 'Declined');
  });
  const { bus, admin, origin } = await mountDashboard(
    { unprotected: true },
    { providers: [billing], bus: { redis: server.url } },
  );
  await bus.publishAll(Array.from({ length: 2_000 }, (_, n) => paid(`K${n}`)));
  await until('all are dead', async () => (await figuresOf(admin, 'billing')).dead === 2_000);
  const redis = connect(server.url);
  await redis.config('RESETSTAT');
  const { body } = await call(`${origin}/streambus`, 'GET survey', { group: 'billing', filter: { error: 'vat' } });
  expect(body.count).toBe(1);
  expect(Number(/zrangebylex:calls=(\d+)/.exec(await redis.info('commandstats'))![1])).toBeGreaterThanOrEqual(10);
});

it('makes one diagnosis for ten pages', async () => {
  const server = await startRedis();
  const { origin } = await mountDashboard({ unprotected: true }, { providers: [totals()], bus: { redis: server.url } });
  const redis = connect(server.url);
  await redis.config('RESETSTAT');
  const answers = await Promise.all(Array.from({ length: 10 }, () => call(`${origin}/streambus`, 'GET doctor')));
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([200]));
  expect(Number(/command\|info:calls=(\d+)/.exec(await redis.info('commandstats'))![1])).toBeLessThan(3);
});

it('finds a held key that only another program has written', async () => {
  const providers = [group('billing', {}, () => Promise.reject(new PermanentError('No')))];
  const { origin, namespace, admin } = await mountDashboard({ unprotected: true }, { providers });
  await connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(paid('till 7')));
  await until('it is dead', async () => (await admin.deadLetters('billing')).length === 1);
  const { body } = await call(`${origin}/streambus`, 'GET search', { topic: 'payments', text: 'till 7' });
  expect(body.traces).toEqual(['till 7']);
});
