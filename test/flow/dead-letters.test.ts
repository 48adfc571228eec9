import { expect, it } from '@jest/globals';
import { BusAdmin, ConsumerGroup, type DeadLetter, OnDeadLetter, PermanentError } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { accounts, startPods } from './fixtures/flow.js';

const dying = () => group('billing', {}, () => Promise.reject(new PermanentError('Declined')));

function listener(hear: (letter: DeadLetter) => unknown) {
  @ConsumerGroup('billing')
  class Alerts {
    @OnDeadLetter() alert(letter: DeadLetter) {
      return hear(letter);
    }
  }
  return Alerts;
}

it('calls @OnDeadLetter for a failure and an unreadable entry, again if it throws', async () => {
  const heard: DeadLetter[] = [];
  const alerts = listener((letter) => {
    if (heard.push(letter) === 1) throw new Error('The pager is down');
  });
  const { bus, admin, namespace } = await startPods(2, { providers: [dying(), alerts] });
  await bus.publish(paid('A'));
  await until('it has been called twice', () => heard.length === 2);
  await connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', '{"account":"B"}');
  await until('it has heard of the other', () => heard.length === 3);
  expect(heard.slice(1)).toEqual(await admin.deadLetters('billing'));
  expect(heard[0]).toMatchObject({ businessId: 'A-1', stack: expect.stringMatching(/Declined\n +at /) });
});

it('has another pod announce a letter whose pod went away meanwhile, even once it is skipped', async () => {
  const providers = (hear) => [
    group('billing', { lease: 500, retry: { attempts: 1 } }, () => Promise.reject(new Error('No'))),
    listener(hear),
  ];
  const heard: string[] = [];
  const first = await startPods(1, { providers: providers(() => (heard.push('first'), new Promise(() => {}))) });
  await first.bus.publish(paid('A'));
  await until('it hangs', () => heard.length === 1);
  await first.admin.skip('billing', {});
  await first.close();
  await startApp({ namespace: first.namespace, providers: providers(({ key }) => heard.push(key)) });
  await until('the other has heard', () => heard.length === 2);
  expect(heard).toEqual(['first', 'A']);
});

it('stores the frames of many dead letters once, counts them by error, and redrives some at a rate', async () => {
  // Made once: the frames of an error made in the handler depend on how its run was reached.
  const errors = [1, 2].map((pence) => new PermanentError(`Error ${pence}`));
  const { bus, admin, figures, namespace } = await startPods(1, {
    providers: [group('billing', {}, ({ pence }) => Promise.reject(errors[pence - 1]))],
  });
  await bus.publishAll([...accounts(30), ...accounts(70, 2, 'other')]);
  await until('all are dead', async () => (await figures()).dead === 100);
  const key = (thing) => `${namespace}:{${namespace}:payments}:${thing}:billing`;
  expect(await connect().hlen(key('frames'))).toBe(1);
  expect((await connect().hvals(key('deadLetters'))).join()).not.toContain('    at ');
  expect(await admin.countDeadLetters('billing')).toEqual([
    { error: 'Error 2', count: 70 },
    { error: 'Error 1', count: 30 },
  ]);

  await admin.pause('billing');
  const [progress, began] = [[] as number[], performance.now()];
  expect(
    await admin.redrive('billing', { error: '2' }, { rate: 100, limit: 25, onProgress: (n) => progress.push(n) }),
  ).toBe(25);
  expect(performance.now() - began).toBeGreaterThanOrEqual(195);
  expect(progress).toEqual([10, 20, 25]);
  await expect(admin.redrive('billing', {}, { signal: AbortSignal.abort() })).rejects.toMatchObject({
    code: 'CANCELLED',
  });
  expect(await admin.skip('billing', {})).toBe(75);
  expect(await connect().exists(key('frames'))).toBe(0);
});

it('retries for a time in place of a count', async () => {
  const times: number[] = [];
  const { bus, figures } = await startPods(1, {
    providers: [
      group('billing', { retry: { for: '1500ms', delay: 1, maxDelay: 2 } }, () => {
        times.push(performance.now());
        throw new Error('Not yet');
      }),
    ],
  });
  await bus.publish(paid('A'));
  await until('it is dead', async () => (await figures()).dead === 1);
  expect(times.length).toBeGreaterThan(10);
  expect(times.at(-1)! - times[0]).toBeGreaterThanOrEqual(1450);
});

it('lists the events that wait for a retry', async () => {
  const { bus, admin } = await startPods(1, {
    providers: [group('billing', {}, ({ pence }, ctx) => ctx.nack('fail', { delay: `${pence}h` }))],
  });
  await bus.publishAll([paid('A', 2), paid('A', 3), paid('B', 1)]);
  await until('both wait', async () => (await admin.retries('billing')).length === 2);
  const retries = await admin.retries('billing');
  expect(retries).toMatchObject([
    { businessId: 'B-1', attempts: 1, error: expect.stringContaining('nack') },
    { businessId: 'A-2' },
  ]);
  expect(Date.parse(retries[0].dueAt) - Date.now()).toBeCloseTo(3_600_000, -5);
});

it("names what holds a full Redis's memory, and the option that frees it", async () => {
  const server = await startRedis();
  const { bus, get } = await startApp({ redis: server.url });
  await bus.publish(paid('A'));
  const client = connect(server.url);
  await client.hset(
    (await client.keys('*:dedup'))[0],
    Object.fromEntries(Array.from({ length: 20_000 }, (_, n) => [`paid ${n}`, `${Date.now()}-0 1 digest`])),
  );
  await client.config('SET', 'maxmemory', 1024 * 1024);
  await expect(bus.publish(paid('B'))).rejects.toThrow('"dedup"');
  expect((await get(BusAdmin).doctor()).findings).toContainEqual(
    expect.objectContaining({
      message: expect.stringContaining('largest here are the business IDs of "payments"'),
      remedy: expect.stringContaining('--dedup'),
    }),
  );
});
