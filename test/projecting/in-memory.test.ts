import { expect, it } from '@jest/globals';
import { Apply, BusAdmin, Projection, Projections, SubjectErased } from 'nestjs-streambus';
import { startArchived } from '../archive/fixtures/archived.js';
import { startBackedUp } from '../archive/fixtures/backups.js';
import { Registered } from '../changing/fixtures/customers.js';
import { BRISK, connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { until } from '../support/until.js';
import { startProjecting, totals } from './fixtures/projections.js';

it.each([
  ['an old backup', true, 11],
  ['nothing', false, 10],
])('never adds a new event to lost ones, when Redis goes back to %s', async (_, hasBackup, left) => {
  const { redis, backUp, goBack } = await startBackedUp();
  const { bus, read } = await startProjecting([totals({ store: 'memory' })], { redis });
  await bus.publish(paid('A', 1));
  if (hasBackup) await backUp();
  expect(await read('totals', { after: await bus.publish(paid('A', 100)) })).toEqual({ A: 101 });
  await goBack();
  expect(await read('totals', { after: await bus.publish(paid('A', 10)), timeout: '30s' })).toEqual({ A: left });
});

it('drops lost events though no new one comes, and still leaves out those from before it began', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const { bus, namespace } = await startApp({ redis });
  await bus.publish(paid('A', 1));
  const providers = [totals({ store: 'memory', from: 'now' })];
  const { read } = await startProjecting(providers, { redis, namespace, timing: BRISK });
  await bus.publish(paid('A', 10));
  await backUp();
  expect(await read('totals', { after: await bus.publish(paid('A', 100)) })).toEqual({ A: 110 });
  await goBack();
  await until('only the kept payment counts', async () => (await read()).A === 10);
});

it('is not filled again after a loss that the archive makes good', async () => {
  const { redis, goBack } = await startBackedUp();
  let runs = 0;
  const { bus, get } = await startArchived({ redis, providers: [totals({ store: 'memory' }, () => runs++)] });
  const view = get(Projections).view('totals');
  await view.get('A', { after: await bus.publish(paid('A', 1)) });
  await goBack();
  expect(await view.get('A', { after: await bus.publish(paid('A', 10)), timeout: '30s' })).toBe(11);
  expect(runs).toBe(2);
});

function emails(before: () => unknown = () => {}) {
  @Projection('emails', { store: 'memory' })
  class Emails {
    @Apply(Registered) registered({ customer, email }, { view }) {
      view.set(customer, email);
    }
    @Apply(SubjectErased) async erased({ subject }, { view }) {
      await before();
      view.delete(subject);
    }
  }
  return Emails;
}

it("makes an erasure wait for another pod's copy, but not for that of a pod that is gone", async () => {
  const options = { personalData: { keys: 'redis' as const }, timing: { ...BRISK, silenceMs: 500, keyTrustMs: 300 } };
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  const slow = await startProjecting([emails(() => released)], options);
  const { namespace } = slow;
  await slow.read('emails', { after: await slow.bus.publish(new Registered('A')) });
  const admin = (await startApp({ ...options, namespace })).get(BusAdmin);
  await expect(admin.erase('A')).rejects.toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining('emails') });

  release();
  const [needs] = await connect().keys(`${namespace}:*erasures*:needs`);
  await connect().hset(needs!, 'projection emails 1 1/killed', '0-1');
  await until('the erasure ends', () => admin.erase('A').then(() => true));
  expect(await slow.read('emails')).toEqual({});
});
