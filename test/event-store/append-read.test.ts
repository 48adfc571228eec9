import { expect, it } from '@jest/globals';
import { EventStore, EventType } from 'nestjs-streambus';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { connect, startApp } from '../support/app.js';
import { Clicked, paid, Paid } from '../support/events.js';
import { Account, history, payments } from './fixtures/account.js';

async function start(options = {}) {
  const app = await startApp(options);
  return { ...app, store: app.get(EventStore) };
}

it('appends at the expected version only, and shares versions with publish', async () => {
  const { store, bus } = await start();
  expect(await store.append('payments', 'A', payments('A', 2), { expectedVersion: 0 })).toMatchObject([
    { version: 1 },
    { version: 2 },
  ]);
  await bus.publish(paid('A', 3));
  await expect(store.append('payments', 'A', [paid('A', 4)], { expectedVersion: 2 })).rejects.toMatchObject({
    code: 'VERSION_CONFLICT',
    expected: 2,
    actual: 3,
  });
  expect(await store.append('payments', 'A', [paid('A', 4)])).toMatchObject([{ version: 4, duplicate: false }]);
});

it('answers a retried append with its first receipts, and refuses one that is partly new', async () => {
  const { store } = await start();
  const first = await store.append('payments', 'A', payments('A', 2), { expectedVersion: 0 });
  expect(await store.append('payments', 'A', payments('A', 2), { expectedVersion: 0 })).toEqual(
    first.map((receipt) => ({ ...receipt, duplicate: true })),
  );
  for (const events of [payments('A', 3), [paid('A', 5), paid('A', 5)]]) {
    await expect(store.append('payments', 'A', events)).rejects.toMatchObject({ code: 'DUPLICATE_CONFLICT' });
  }
  expect(await history(store, 'payments', 'A')).toHaveLength(2);
});

it.each([
  ['an event of another topic', 'A', [paid('A'), new Clicked('home')], {}, 'INVALID_EVENT'],
  ['an event of another key', 'A', [paid('A'), paid('B')], {}, 'INVALID_EVENT'],
  ['an invalid event', 'A', [paid('A'), paid('A', 1.5)], {}, 'INVALID_EVENT'],
  ['no key', undefined, [paid('A')], {}, 'INVALID_EVENT'],
  ['over 1,000 events', 'A', payments('A', 1001), {}, 'EVENT_TOO_LARGE'],
  ['a negative version', 'A', [paid('A')], { expectedVersion: -1 }, 'INVALID_CONFIG'],
  ['a misspelt option', 'A', [paid('A')], { expectVersion: 3 }, 'INVALID_CONFIG'],
])('stores nothing of an append with %s', async (_, key, events, options, code) => {
  const { store, namespace } = await start();
  await expect(store.append('payments', key as string, events, options)).rejects.toMatchObject({ code });
  expect(await connect().xlen(`${namespace}:payments`)).toBe(0);
});

it('gives its key to an event whose type has none', async () => {
  const { store } = await start();
  await store.append('clicks', 7, [new Clicked('home')], { meta: { by: 'me' } });
  expect(await history(store, 'clicks', '7')).toMatchObject([
    { id: expect.any(String), version: 1, type: 'clicked', event: new Clicked('home'), meta: { by: 'me' } },
  ]);
});

it.each([1, 4])("reads one key's own events across pages, with %i partitions", async (partitions) => {
  const { store, bus, namespace } = await start({ topics: { payments: { partitions } } });
  const events = payments('A', 600);
  await bus.publishAll(events.flatMap((event, n) => [event, paid('1:A', n)]));
  await connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(paid('A', 0)));
  const read = await history(store, 'payments', 'A');
  expect(read.map(({ event }) => event)).toEqual(events);
  expect(read[0]!.event).toBeInstanceOf(Paid);
  expect(await history(store, 'payments', 'A', { fromVersion: 600 })).toMatchObject([{ version: 600 }]);
  expect(await history(store, 'payments', 'A', { fromVersion: 601 })).toEqual([]);
  expect(await history(store, 'payments', 'nobody')).toEqual([]);
});

it('reads a topic that only an event class names as empty, and does not find any other', async () => {
  @EventType('unused', { topic: 'unused' })
  class Unused {}
  const { store } = await start();
  expect(await history(store, 'unused', Unused.name)).toEqual([]);
  await expect(history(store, 'paymnets', 'A')).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

it.each([
  ['trimmed', (key: string) => ['XTRIM', key, 'MAXLEN', '2']],
  ['deleted in the middle', (key: string, ids: string[]) => ['XDEL', key, ids[1]]],
  ['deleted at the end', (key: string, ids: string[]) => ['XDEL', key, ids[2]]],
  ['deleted whole', (key: string) => ['DEL', key]],
])('fails on a history %s from outside, and goes on counting its versions', async (_, command) => {
  const { store, namespace } = await start();
  const ids = (await store.append('payments', 'A', payments('A', 3))).map(({ id }) => id);
  await connect().call(...(command(`${namespace}:payments`, ids) as [string]));
  await expect(history(store, 'payments', 'A')).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
  await expect(store.load(Account, 'A')).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
  expect(await store.append('payments', 'A', [paid('A', 4)], { expectedVersion: 3 })).toMatchObject([{ version: 4 }]);
});

it('pages through a key in either direction, in shorter pages when entries are large', async () => {
  const { store, get } = await start();
  const { log } = get(Runtime).env;
  const page = async (key: string, options: object) => {
    const { entries, next } = await log.keyPage('payments', key, options);
    return [entries.map(({ version }) => version), next];
  };
  await store.append('payments', 'A', payments('A', 5));
  expect(await page('A', { limit: 3 })).toEqual([[1, 2, 3], 4]);
  expect(await page('A', { order: 'newest-first', limit: 3 })).toEqual([[5, 4, 3], 2]);
  expect(await page('A', { order: 'newest-first', from: 2 })).toEqual([[2, 1], undefined]);
  await store.append(
    'payments',
    'B',
    [1, 2, 3].map((n) => paid('B', n, 'x'.repeat(600_000))),
  );
  expect(await page('B', {})).toEqual([[1, 2], 3]);
});
