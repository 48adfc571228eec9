import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';
import { startChild } from '../support/child.js';
import { paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';
import { podsOf } from './fixtures/pods.js';

function startMeasured(namespace: string, handlerMs: number) {
  const file = new URL('fixtures/measured-pod.ts', import.meta.url);
  const pod = startChild(file, { args: [namespace, String(handlerMs)], execArgv: ['--expose-gc'] });
  let questions = 0;
  return () => {
    const asked = ++questions;
    pod.send(asked);
    return pod.waitFor('it answers', ({ question }) => question === asked);
  };
}

it('returns to its heap, timers and keys after 100,000 events on distinct keys', async () => {
  const { bus, namespace, get } = await startApp();
  const measure = startMeasured(namespace, 0);
  let sent = 0;
  const handle = async (thousands: number) => {
    for (let n = 0; n < thousands; n++) await bus.publishAll(Array.from({ length: 1000 }, () => paid(`k${sent++}`)));
    await until('all are handled', async () => (await figuresOf(get(BusAdmin), 'billing')).succeeded === sent);
    await expectNothingLeft(namespace, 'billing');
    return measure();
  };
  const before = await handle(5);
  const after = await handle(100);
  expect(after.megabytes - before.megabytes).toBeLessThan(4);
  expect(after.timers).toBeLessThanOrEqual(before.timers + 2);
});

it('holds little of a 150 MB backlog, with a slow handler and a blocked key', async () => {
  const { bus, namespace, get } = await startApp();
  const measure = startMeasured(namespace, 50);
  const before = await measure();
  await get(BusAdmin).pause('billing');
  const big = 'x'.repeat(250_000);
  for (let n = 0; n < 300; n++) await bus.publishAll([paid('blocked', n, big), paid(`k${n}`, 1, big)]);
  await get(BusAdmin).resume('billing');

  let most = 0;
  await until('every other key is handled', async () => {
    const { handled, megabytes } = await measure();
    most = Math.max(most, megabytes - before.megabytes);
    return handled === 300;
  });
  expect(most).toBeLessThan(50);
});

it('leaves no consumer or gate behind after 40 restarts, some by SIGKILL', async () => {
  const { bus, namespace, get } = await startApp();
  const options = { lease: '300ms' };
  const pods = podsOf(namespace, options);
  for (let restart = 0; restart < 40; restart++) {
    if (restart % 20 === 0) {
      const pod = await pods.start(`killed ${restart}`, { hangs: true });
      await bus.publish(paid(`k${restart}`, 1, 'hangs'));
      await until('it is at work', () => pods.notes('start').some(({ paymentId }) => paymentId === `k${restart}-1`));
      await pod.kill();
    } else {
      const pod = await startApp({ namespace, providers: [group('billing', options, () => {})] });
      await pod.bus.publish(paid(`k${restart}`));
      await pod.close();
    }
  }
  await startApp({ namespace, providers: [group('billing', options, () => {})] });
  await expectNothingLeft(namespace, 'billing');
  const redis = connect();
  await until('only the last consumer is left', async () => {
    const consumers = (await redis.xinfo('CONSUMERS', `${namespace}:payments`, 'billing')) as unknown[];
    return consumers.length <= 1 && (await figuresOf(get(BusAdmin), 'billing')).members.length === 1;
  });
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ succeeded: 40 });
});
