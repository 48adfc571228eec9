import { expect, it, jest } from '@jest/globals';
import {
  Aggregate,
  Apply,
  BusAdmin,
  ConsumerGroup,
  EventStore,
  EventType,
  HandleBatch,
  PermanentError,
  Projections,
} from 'nestjs-streambus';
import { postgresLedger } from 'nestjs-streambus/postgres';
import { settle } from 'nestjs-streambus/testing';
import pg from 'pg';
import { BRISK, connect, newNamespace, startApp, warnings } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { build } from './fixtures/renamed.js';

const settled = ({ app }) => settle(app, { timeout: '30s' });

it('loses, repeats and reorders nothing in a rolling deploy that renames a type and a group', async () => {
  const namespace = newNamespace();
  const [before, after] = [
    build('rolling', 'credited'),
    build('rolling', 'wallet.credited', { formerly: ['credited'] }),
  ];
  const ran: Record<string, number[]> = {};
  const handle = ({ account, id }) => (ran[account] ??= []).push(id);
  const boot = async (code, name, options = {}) => ({
    ...(await startApp({ namespace, providers: [group(name, options, handle, [code.Credited]), code.Counts] })),
    code,
  });
  const pods = [await boot(before, 'billing'), await boot(before, 'billing')];
  const sent: Record<string, number[]> = {};
  let [id, rolling] = [0, true];
  const load = (async () => {
    while (rolling) {
      const account = `account ${++id % 5}`;
      (sent[account] ??= []).push(id);
      // Every pod publishes it, as a retry would.
      await Promise.all(pods.map(({ bus, code }) => bus.publish(new code.Credited(account, id))));
    }
  })();
  const more = (from = id) => until('more are published', () => id > from + 40);
  for (let replaced = 0; replaced < 2; replaced++) {
    await more().then(async () => pods.push(await boot(after, 'invoicing', { formerly: 'billing' })));
    await more().then(() => pods.shift()!.close());
  }
  await more();
  rolling = false;
  await load.then(() => settled(pods[0]));

  expect(ran).toEqual(sent);
  const { get } = pods[0];
  expect(await get(Projections).view('counts').get('account 1')).toBe(sent['account 1'].length);
  expect((await get(EventStore).load(after.Wallet, 'account 1')).state.count).toBe(sent['account 1'].length);
  expect((await get(BusAdmin).status()).groups).toMatchObject([{ name: 'invoicing', succeeded: id }]);
});

it.each(['Redis', 'Postgres'])(
  'takes the names as one type in the %s ledger, in projections and in publishing',
  async (where) => {
    const [topic, namespace] = [`names-${where}`, newNamespace()];
    const options = where === 'Redis' ? {} : { ledger: { store: postgresLedger((await freshDatabase()).pool) } };
    const ran: string[] = [];
    const boot = (code) =>
      startApp({
        namespace,
        providers: [
          group('billing', options, ({ id }, { type }) => ran.push(`${type} ${id}`), [code.Credited]),
          code.Counts,
        ],
      });
    const careless = build(topic, 'b');
    const first = await boot(careless);
    await first.bus.publish(new careless.Credited('A', 1));
    await settled(first).then(first.close);

    const mended = build(topic, 'c', { formerly: ['a', 'b'] });
    const second = await boot(mended);
    expect((await second.bus.publish(new mended.Credited('A', 1))).duplicate).toBe(true);
    const redis = connect();
    for (const [type, id] of [
      ['a', 1],
      ['c', 1],
      ['c', 2],
      ['a', 2],
    ] as const)
      await redis.xadd(
        `${namespace}:${topic}`,
        '*',
        'type',
        type,
        'data',
        JSON.stringify({ account: 'A', id }),
        'key',
        'A',
        'version',
        '9',
        'meta',
        `{"businessId":"${id}"}`,
      );
    await settled(second);
    expect({ ran, count: await second.get(Projections).view('counts').get('A') }).toEqual({
      ran: ['b 1', 'c 2'],
      count: 2,
    });
  },
);

it('keeps dead letters and idempotency keys through a rename, and refuses to forget the first name', async () => {
  const keys: string[] = [];
  const handle = (_event, { idempotencyKey }) =>
    keys.push(idempotencyKey) === 1 && Promise.reject(new PermanentError('Bug'));
  const first = await startApp({ providers: [group('billing', {}, handle)] });
  await first.bus.publish(paid('A'));
  await settled(first).then(first.close);
  const boot = (name, options) => startApp({ namespace: first.namespace, providers: [group(name, options, handle)] });
  const second = await boot('invoicing', { formerly: 'billing' });
  expect((await second.get(BusAdmin).trace('payments', 'A')).events[0].steps).toMatchObject([
    { name: 'invoicing', state: 'dead' },
  ]);
  await second.get(BusAdmin).redrive('invoicing');
  await settled(second);
  expect(keys).toEqual([keys[0], keys[0]]);
  await expect(boot('invoicing', {})).rejects.toThrow("Give it formerly: 'billing'");
  await expect(boot('charging', { formerly: 'invoicing' })).rejects.toThrow("Give it formerly: 'billing'");
});

it('warns once when a new group appears as another loses its last process', async () => {
  const old = await startApp({ providers: [group('billing', {}, () => {})] });
  await old.bus.publish(paid('A'));
  const { logs } = await startApp({
    namespace: old.namespace,
    timing: BRISK,
    providers: [group('invoicing', {}, () => {})],
  });
  expect(warnings(logs, /formerly/)).toEqual([]);
  await old.close();
  expect(await until('it warns', () => warnings(logs, /formerly/)[0])).toContain(`give it formerly: 'billing'`);
});

it('gives the state and the events of an earlier version or time', async () => {
  @EventType('moved', { topic: 'moves', key: 'account' })
  class Moved {
    account = 'A';
    constructor(readonly pence: number) {}
  }
  @Aggregate({ topic: 'moves' })
  class Balance {
    pence = 0;
    @Apply(Moved) moved({ pence }) {
      this.pence += pence;
    }
  }
  const { bus, get } = await startApp();
  const day = (n: number) => `2020-01-0${n}T00:00:00Z`;
  for (const [pence, n] of [
    [1, 1],
    [10, 3],
    [100, 2],
    [1_000, 4],
  ])
    await bus.publish(new Moved(pence), { occurredAt: day(n) });
  const store = get(EventStore);
  const at = (end) => store.load(Balance, 'A', end).then(({ state, version }) => [state.pence, version]);
  const ends = [
    { toVersion: 0 },
    { toVersion: 3 },
    { toVersion: 9 },
    { asOf: day(2) },
    { asOf: day(3) },
    { asOf: day(3), toVersion: 2 },
  ];
  expect(await Promise.all(ends.map(at))).toEqual([
    [0, 0],
    [111, 3],
    [1_111, 4],
    [101, 2],
    [111, 3],
    [11, 2],
  ]);
  const versions: number[] = [];
  for await (const { version } of store.read('moves', 'A', { fromVersion: 2, asOf: day(3) })) versions.push(version);
  expect(versions).toEqual([2, 3]);
  await expect(at({ asOf: 'last month' })).rejects.toThrow('option "asOf"');
});

it("claims a renamed type's batch in the Postgres ledger with a few queries, and drops what has run under another name", async () => {
  const [{ pool }, namespace, ran] = [await freshDatabase(), newNamespace(), [] as number[]];
  const ledger = { store: postgresLedger(pool) };
  const before = build('batched', 'b');
  const first = await startApp({ namespace, providers: [group('billing', { ledger }, () => {}, [before.Credited])] });
  await first.bus.publish(new before.Credited('A', 1));
  await settled(first).then(first.close);

  const { Credited } = build('batched', 'c', { formerly: ['a', 'b'] });
  @ConsumerGroup('billing', { ledger })
  class Billing {
    @HandleBatch(Credited, { size: 500 }) all(items) {
      ran.push(...items.map(({ event }) => event.id));
    }
  }
  const ids = Array.from({ length: 200 }, (_, n) => n + 1);
  const adds = connect().multi();
  for (const id of ids)
    adds.xadd(`${namespace}:batched`, '*', 'type', 'c', 'data', JSON.stringify(new Credited('A', id)));
  await adds.exec();
  const query = jest.spyOn(pg.Client.prototype, 'query');
  onCleanup(() => query.mockRestore());
  await settled(await startApp({ namespace, providers: [Billing] }));

  expect(ran).toEqual(ids.slice(1));
  expect(query.mock.calls.filter(([sql]: any) => /business_id/.test(sql.text ?? sql)).length).toBeLessThan(50);
});
