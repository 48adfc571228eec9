import { expect, it } from '@jest/globals';
import { connect, startApp } from '../support/app.js';
import { Clicked, Paid, paid } from '../support/events.js';

it("stores an event in the documented format, with its place among its key's events", async () => {
  const { bus, namespace } = await startApp();
  const first = await bus.publish(paid('A', 1));
  const second = await bus.publish(paid('A', 2), { meta: { source: 'till' } });
  expect(first).toEqual({
    id: expect.stringMatching(/^\d+-\d+$/),
    topic: 'payments',
    partition: 0,
    version: 1,
    duplicate: false,
  });
  expect(await connect().xrange(`${namespace}:payments`, second.id, '+')).toEqual([
    [
      second.id,
      [
        'type',
        'paid',
        'data',
        '{"account":"A","paymentId":"A-2","pence":2}',
        'key',
        'A',
        'version',
        '2',
        'meta',
        '{"businessId":"A-2","source":"till"}',
      ],
    ],
  ]);
});

it('gives the first receipt for a repeated business ID, and refuses a changed payload', async () => {
  const { bus } = await startApp();
  const first = await bus.publish(paid('A'));
  expect(await bus.publish(new Paid({ pence: 1, paymentId: 'A-1', account: 'A' }))).toEqual({
    ...first,
    duplicate: true,
  });
  await expect(bus.publish(paid('A', 1, 'other'))).rejects.toMatchObject({ code: 'DUPLICATE_CONFLICT' });
});

it('keeps the order of concurrent calls, and returns receipts in input order across topics', async () => {
  const { bus } = await startApp();
  const receipts = await Promise.all(Array.from({ length: 1200 }, (_, n) => bus.publish(paid('A', n))));
  expect(receipts.map(({ version }) => version)).toEqual(receipts.map((_, n) => n + 1));
  const mixed = await bus.publishAll([paid('B'), new Clicked('home'), paid('B'), paid('B', 2)]);
  expect(mixed.map(({ topic, version, duplicate }) => [topic, version, duplicate])).toEqual([
    ['payments', 1, false],
    ['clicks', undefined, false],
    ['payments', 1, true],
    ['payments', 2, false],
  ]);
});

it.each([
  ['an invalid event', [paid('A'), new Clicked(7 as never)], {}, 'INVALID_EVENT'],
  ['a hole', Object.assign([paid('A')], { 2: paid('B') }), {}, 'INVALID_EVENT'],
  ['too large an event', [paid('A'), new Clicked('x'.repeat(2 ** 20))], {}, 'EVENT_TOO_LARGE'],
  ['too many events', Array(100_001).fill(paid('A')), {}, 'EVENT_TOO_LARGE'],
  ['over 256 MiB as UTF-8', Array(300).fill(new Clicked('€'.repeat(300_000))), {}, 'EVENT_TOO_LARGE'],
  ['one business ID for all', [paid('A')], { businessId: 'x' }, 'INVALID_EVENT'],
  ['meta that is no object', [paid('A')], { meta: 'x' }, 'INVALID_EVENT'],
  ['a bad duration', [paid('A')], { unique: 'soon' }, 'INVALID_CONFIG'],
  ['a transaction but no outbox', [paid('A')], { tx: {} }, 'INVALID_CONFIG'],
])('stores nothing of a call with %s', async (_, events, options: any, code) => {
  const { bus } = await startApp();
  await expect(bus.publishAll(events, options)).rejects.toMatchObject({ name: 'StreamBusError', code });
  expect(await bus.publish(paid('A'))).toMatchObject({ version: 1, duplicate: false });
});

it('stores a call of more events than Lua can unpack, and a call of none', async () => {
  const { bus } = await startApp();
  const events = Array.from({ length: 9000 }, (_, n) => paid(`K${n}`));
  const receipts = await bus.publishAll(events);
  expect(await bus.publishAll(events)).toEqual(receipts.map((receipt) => ({ ...receipt, duplicate: true })));
  expect(await bus.publishAll([])).toEqual([]);
});

it('stores the event as it was at the call', async () => {
  const { bus, namespace } = await startApp();
  const event = new Clicked('before');
  const publishing = bus.publish(event);
  event.page = 'after';
  const { id } = await publishing;
  expect(await connect().xrange(`${namespace}:clicks`, '-', '+')).toEqual([
    [id, ['type', 'clicked', 'data', '{"page":"before"}']],
  ]);
});

it("never merges keys that look like the index's own fields", async () => {
  const { bus } = await startApp();
  const keys = ['A', ':A', '1:A', 'A ', 'A\0', '__proto__', '😀', '{A}'];
  for (const version of [1, 2, 3]) {
    const receipts = await bus.publishAll(keys.map((key) => paid(key, version)));
    expect(receipts).toMatchObject(keys.map(() => ({ version, duplicate: false })));
  }
});

it('finishes the calls under way at close, and refuses later ones', async () => {
  const { bus, close } = await startApp();
  const publishing = bus.publish(paid('A'));
  await close();
  expect(await publishing).toMatchObject({ version: 1 });
  await expect(bus.publish(paid('B'))).rejects.toMatchObject({ code: 'CLOSED' });
});
