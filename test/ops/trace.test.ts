import { expect, it } from '@jest/globals';
import { Apply, BusAdmin, PermanentError, Projection } from 'nestjs-streambus';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { startApp } from '../support/app.js';
import { Paid, paid, Refunded } from '../support/events.js';
import { figuresOf, group, latch } from '../support/groups.js';
import { until } from '../support/until.js';

@Projection('totals')
class Totals {
  @Apply(Paid)
  paid({ pence }: Paid) {
    if (pence === 2) throw new Error('Cannot add two');
  }
}

const failOnSecond = (error: Error) => (event: Paid) => {
  if (event.pence === 2) throw error;
};

it("tells a key's story in every group and projection", async () => {
  const { opened, open } = latch();
  const { bus, get } = await startApp({
    providers: [
      group('dies', {}, failOnSecond(new PermanentError('Card declined'))),
      group('retries', { retry: { delay: '1h', maxDelay: '1h' } }, failOnSecond(new Error('Bank away'))),
      group('runs', {}, ({ pence }) => pence === 2 && opened),
      group('sleeps', {}, () => {}),
      group('refunds', {}, () => {}, [Refunded]),
      Totals,
    ],
  });
  const admin = get(BusAdmin);
  await admin.pause('sleeps');
  const [, second] = await bus.publishAll([paid('A', 1), paid('A', 2), paid('A', 3), paid('B', 1)]);
  const story = async () => {
    const { events } = await admin.trace('payments', 'A');
    return events.map(({ steps }) => steps.map(({ name, state }) => `${name}:${state}`).join(' '));
  };
  const expected = [
    'dies:done refunds:not-handled retries:done runs:done sleeps:waiting totals:done',
    'dies:dead refunds:not-handled retries:retrying runs:running sleeps:waiting totals:retrying',
    'dies:waiting refunds:not-handled retries:waiting runs:waiting sleeps:waiting totals:waiting',
  ];
  await until('all have got there', async () => String(await story()) === String(expected)).catch(() => {});
  expect(await story()).toEqual(expected);

  const { events, version } = await admin.trace('payments', 'A');
  open();
  expect(version).toBe(3);
  expect(events[1]).toMatchObject({ id: second!.id, type: 'paid', version: 2, businessId: 'A-2' });
  const [dies, , retries, , sleeps, totals] = events[1]!.steps;
  expect([dies!.error, retries!.error, totals!.error]).toEqual(
    ['Card declined', 'Bank away', 'Cannot add two'].map((text) => expect.stringContaining(text)),
  );
  expect(Date.parse(retries!.at!)).toBeGreaterThan(Date.now() + 600_000);
  expect(sleeps!.detail).toBe('the group is paused');
  expect(events[2]!.steps.map(({ behind }) => behind === second!.id)).toEqual([true, false, true, true, false, true]);
});

it('shows the event that holds a key however old, finds a business ID, and remembers a skip', async () => {
  const { bus, get } = await startApp({ providers: [group('dies', {}, failOnSecond(new PermanentError('No')))] });
  const admin = get(BusAdmin);
  await bus.publishAll(Array.from({ length: 20 }, (_, n) => paid('Ä b', n + 1)));
  await until('all wait', async () => (await figuresOf(admin, 'dies')).waiting === 18);

  const latest = await admin.trace('payments', 'Ä b', { limit: 2 });
  expect(latest.events.map(({ version }) => version)).toEqual([2, 19, 20]);
  expect(latest.earlier).toBe(18);
  await admin.skip('dies', {});
  const found = await admin.trace('payments', 'Ä b-2');
  expect(found).toMatchObject({ key: 'Ä b', foundByBusinessId: 'Ä b-2' });
  expect(found.events.slice(0, 2).map(({ steps }) => steps[0]!.state)).toEqual(['done', 'skipped']);
  expect(await admin.trace('payments', 'nobody')).toMatchObject({ version: 0, events: [] });
});

it('shows an event that was stored without its key as waiting behind the derived one', async () => {
  const { bus, get } = await startApp({ providers: [group('dies', {}, failOnSecond(new PermanentError('No')))] });
  const admin = get(BusAdmin);
  const dead = await bus.publish(paid('Ä', 2));
  const event = { topic: 'payments', type: 'paid', data: JSON.stringify(paid('Ä', 3)), businessId: 'Ä-3', digest: 'd' };
  await get(Runtime).sink.append([{ ...event, meta: '{"businessId":"Ä-3"}' }]);
  await until('it waits', async () => {
    const figures = await figuresOf(admin, 'dies');
    return figures.dead === 1 && figures.waiting === 1 && figures.pending === 0;
  });
  expect((await admin.trace('payments', 'Ä-3')).events).toMatchObject([
    { steps: [{ state: 'waiting', behind: dead.id }] },
  ]);
});
