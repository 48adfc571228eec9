import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';
import { startChild } from '../support/child.js';
import { paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';
import { podsOf } from './fixtures/pods.js';

it('loses nothing and keeps order on three pods through failures, SIGKILL, SIGSTOP and SIGTERM', async () => {
  const { bus, namespace, get } = await startApp();
  const pods = podsOf(namespace, { lease: '600ms', concurrency: 4, retry: { attempts: 50 } }, { failureRate: 0.1 });
  const [killed, frozen, stopped] = await Promise.all([pods.start('a'), pods.start('b'), pods.start('c')]);
  const accounts = Array.from({ length: 40 }, (_, n) => `account${n}`);
  const published: string[] = [];
  let rounds = 0;
  /** Publishes until the pod is in the middle of a handler, as far as its notes show. */
  const busy = (name: string) =>
    until(`pod ${name} is at work`, async () => {
      const events = accounts.map((account) => paid(account, rounds, 10));
      rounds++;
      published.push(...events.map(({ paymentId }) => paymentId));
      await bus.publishAll(events);
      return pods.notes().findLast(({ pod }) => pod === name)?.what === 'start';
    });
  const reclaimed = async () => (await figuresOf(get(BusAdmin), 'billing')).reclaimed;

  await busy('a');
  await killed.kill();
  await until("the killed pod's events are reclaimed", reclaimed);
  await busy('b');
  frozen.signal('SIGSTOP');
  await until('the frozen pod is evicted', async () => {
    return (await figuresOf(get(BusAdmin), 'billing')).members.length === 1;
  });
  frozen.signal('SIGCONT');
  await busy('c');
  stopped.signal('SIGTERM');
  await stopped.exited;
  await expectNothingLeft(namespace, 'billing');

  const succeeded = new Set<string>();
  const early = pods.notes().filter(({ what, paymentId }) => {
    if (what === 'end') succeeded.add(paymentId);
    const [account, n] = paymentId.split('-');
    return what === 'start' && n !== '0' && !succeeded.has(`${account}-${Number(n) - 1}`);
  });
  expect(early).toEqual([]);
  expect(succeeded).toEqual(new Set(published));
  expect(pods.notes('fail').length).toBeGreaterThan(0);
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ succeeded: published.length, dead: 0, lost: 0 });
});

it.each(['succeed', 'fail'])('lets a pod that wakes after its lease %s, and change nothing', async (outcome) => {
  const { bus, namespace, get } = await startApp();
  const pods = podsOf(namespace, { lease: '500ms' });
  const first = await pods.start('first', { hangs: true });
  await bus.publishAll([paid('A', 1, 'hangs'), paid('A', 2)]);
  await until('the first pod runs A-1', () => pods.notes().length > 0);
  first.signal('SIGSTOP');
  const second = await pods.start('second', { hangs: true });
  await until('the second pod runs A-1', () => pods.notes().length > 1);
  const redis = connect();
  const recorded = async () => ({
    pending: (await get(BusAdmin).pending('billing')).map(({ id, owner }) => [id, owner]),
    gates: await redis.hgetall(`${namespace}:{${namespace}:payments}:gates:billing`),
    ledger: await get(BusAdmin).ledger('billing', 'paid', 'A-1'),
  });
  await until('A-2 is back behind it', async () => (await recorded()).pending.length === 1);
  const before = await recorded();

  first.send(outcome);
  first.signal('SIGCONT');
  await until('the first pod has joined again', async () => {
    return (await figuresOf(get(BusAdmin), 'billing')).consumers === 2;
  });
  expect(await recorded()).toEqual(before);
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ succeeded: 0, failed: 0 });

  second.send('succeed');
  await expectNothingLeft(namespace, 'billing');
  expect(pods.notes('start').map(({ paymentId }) => paymentId)).toEqual(['A-1', 'A-1', 'A-2']);
  const { log } = await second.waitFor('it logs the claim', ({ log }) => log?.msg.startsWith('Reclaimed'));
  expect(log).toMatchObject({ stream: `${namespace}:payments`, group: 'billing', deliveries: 1 });
  await second.waitFor('it logs the result', ({ log }) => log?.result === 'succeeded' && log.deliveries === 2);
});

it('starts A-2 only after A-1 has succeeded, though its holder is killed during the wait for a retry', async () => {
  const { bus, namespace, get } = await startApp();
  const pods = podsOf(namespace, { lease: '500ms', retry: { delay: '600ms', maxDelay: '600ms' } });
  const byName = { a: await pods.start('a'), b: await pods.start('b') };
  await bus.publishAll([paid('A', 1, 'fails twice'), paid('A', 2)]);
  await until('A-1 has failed', async () => (await figuresOf(get(BusAdmin), 'billing')).failed > 0);
  await byName[pods.notes()[0]!.pod as 'a' | 'b'].kill();
  await expectNothingLeft(namespace, 'billing');
  expect(pods.notes().slice(-3)).toMatchObject([
    { what: 'end', paymentId: 'A-1', attempt: 3 },
    { what: 'start', paymentId: 'A-2' },
    { what: 'end', paymentId: 'A-2' },
  ]);
  expect(pods.notes().filter(({ paymentId }) => paymentId === 'A-2')).toHaveLength(2);
});

it('makes a dead letter of an event that kills every process, and of none fetched beside it', async () => {
  const { bus, namespace, get } = await startApp();
  const pods = podsOf(namespace, { lease: '300ms', retry: { attempts: 3 } });
  const healthy = Array.from({ length: 10 }, (_, n) => paid(`account${n}`, 1, 30));
  const receipts = await bus.publishAll([...healthy.slice(0, 5), paid('poison', 1, 'kills'), ...healthy.slice(5)]);
  let pod = pods.launch('pod');
  await until(
    'the healthy are done and the poison is dead',
    async () => {
      if (pod.exit) pod = pods.launch('pod');
      const { succeeded, dead } = await figuresOf(get(BusAdmin), 'billing');
      return succeeded + dead === 11;
    },
    { timeoutMs: 100_000 },
  );
  expect(await get(BusAdmin).deadLetters('billing')).toMatchObject([
    { id: receipts[5]!.id, attempts: 3, error: expect.stringContaining('process died') },
  ]);
  expect(pods.notes('start').filter(({ paymentId }) => paymentId === 'poison-1')).toHaveLength(3);
}, 120_000);

it("reports a killed consumer's deleted entries as lost, pending or waiting, and their keys move on", async () => {
  const { bus, namespace, get } = await startApp();
  const options = { lease: '300ms' };
  const pods = podsOf(namespace, options);
  const pod = await pods.start('killed', { hangs: true });
  const [pending, waiting] = await bus.publishAll([paid('A', 1, 'hangs'), paid('A', 2), paid('A', 3)]);
  await until('two wait', async () => (await figuresOf(get(BusAdmin), 'billing')).waiting === 2);
  await pod.kill();
  await connect().xdel(`${namespace}:payments`, pending!.id, waiting!.id);

  const handled: string[] = [];
  const providers = [group('billing', options, ({ paymentId }) => handled.push(paymentId))];
  const { logs } = await startApp({ namespace, providers });
  await expectNothingLeft(namespace, 'billing');
  expect(handled).toEqual(['A-3']);
  expect(logs.filter(({ msg }) => msg.startsWith('Event lost')).map(({ id }) => id)).toEqual([
    pending!.id,
    waiting!.id,
  ]);
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ lost: 2 });
});

it.each(['at-least-once', 'at-most-once'] as const)('shows what %s loses to a kill mid-batch', async (delivery) => {
  const { bus, namespace, get } = await startApp();
  const pods = podsOf(namespace, { delivery, lease: '300ms', concurrency: 4 });
  await bus.publishAll(Array.from({ length: 100 }, (_, n) => paid(`account${n}`, 1, n < 50 ? 0 : 'hangs')));
  const killed = await pods.start('killed', { hangs: true });
  await until('every slot hangs', () => pods.notes('start').length === 54 && pods.notes('end').length === 50);
  await until('fifty are settled', async () => (await figuresOf(get(BusAdmin), 'billing')).succeeded === 50);
  await killed.kill();
  await pods.start('next');
  await bus.publish(paid('last'));
  await until('the last is handled', () => pods.notes('end').some(({ paymentId }) => paymentId === 'last-1'));
  await expectNothingLeft(namespace, 'billing');

  const figures = await until('the counts agree with the journal', async () => {
    const row = await figuresOf(get(BusAdmin), 'billing');
    return row.succeeded === pods.notes('end').length && row;
  });
  expect(figures).toMatchObject({ delivery, received: 101, pending: 0 });
  if (delivery === 'at-least-once') expect(figures.succeeded).toBe(101);
  else expect(figures.received - figures.succeeded).toBeGreaterThanOrEqual(4);
});

it('finishes what was pending before a group was switched to at-most-once', async () => {
  const { bus, namespace } = await startApp();
  const pods = podsOf(namespace, { lease: '300ms' });
  const killed = await pods.start('killed', { hangs: true });
  await bus.publishAll([paid('A', 1, 'hangs'), paid('A', 2), paid('B', 1, 'hangs')]);
  await until('two are running', () => pods.notes().length === 2);
  await killed.kill();
  await pods.start('next', { options: { lease: '300ms', delivery: 'at-most-once' } });
  await expectNothingLeft(namespace, 'billing');
  const handled = pods.notes('end').map(({ paymentId }) => paymentId);
  expect(handled.toSorted()).toEqual(['A-1', 'A-2', 'B-1']);
  expect(handled.indexOf('A-1')).toBeLessThan(handled.indexOf('A-2'));
});

it('keeps its lease, and runs each event once, though its handlers never wait', async () => {
  const { bus, namespace } = await startApp();
  const pods = [1, 2].map(() => startChild(new URL('fixtures/busy-pod.ts', import.meta.url), { args: [namespace] }));
  for (const pod of pods) await pod.waitFor('it has booted', ({ booted }) => booted);
  await bus.publishAll(Array.from({ length: 64 }, (_, n) => paid(`k${n}`)));
  await expectNothingLeft(namespace, 'billing');
  const runs = () => pods.flatMap(({ messages }) => messages.filter(({ paymentId }) => paymentId));
  await until('the runs are printed', () => runs().length >= 64);
  expect(runs()).toHaveLength(64);
});
