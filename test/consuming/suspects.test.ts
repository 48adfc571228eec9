import { it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group, latch } from '../support/groups.js';
import { until } from '../support/until.js';

it('takes a suspect again after a pause has sent back the one that it had fetched', async () => {
  const { bus, namespace, get } = await startApp();
  const admin = get(BusAdmin);
  const redis = connect();
  const key = (thing: string) => `${namespace}:{${namespace}:payments}:${thing}:billing`;
  const [slot, handled] = [latch(), [] as string[]];
  const billing = group(
    'billing',
    { concurrency: 1, retry: { delay: '1h', maxDelay: '1h' } },
    ({ account }, { attempt }) => {
      if (account === 'suspect' && attempt === 1) throw new Error('not now');
      handled.push(account);
      return account === 'slow' && slot.opened;
    },
  );
  await startApp({ namespace, providers: [billing] });
  const { id } = await bus.publish(paid('suspect'));
  await until('it waits for its retry', () => redis.zcard(key('due')));
  await bus.publish(paid('slow'));
  await until('the only slot is taken', () => handled.includes('slow'));

  // As two crashes would have left it.
  const note = JSON.stringify({ attempts: 2, crashes: 2, suspect: true, gate: 'suspect' });
  await redis.multi().hset(key('notes'), id, note).del(key('due')).zadd(key('suspects'), 0, 'suspect').exec();
  await admin.resume('billing');
  await until('it is fetched', async () =>
    (await admin.pending('billing')).some((entry) => entry.id === id && entry.owner),
  );
  await admin.pause('billing');
  await until('it has gone back', async () => (await figuresOf(admin, 'billing')).handedBack === 1);
  slot.open();
  await admin.resume('billing');
  await until('it has run', () => handled.includes('suspect'), { timeoutMs: 10_000 });
  await expectNothingLeft(namespace, 'billing');
});
