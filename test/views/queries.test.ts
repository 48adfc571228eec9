import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { BusAdmin, Projections, StreamBus, tokenOf } from 'nestjs-streambus';
import { StreamBusTestingModule } from 'nestjs-streambus/testing';
import { stores } from '../projecting/fixtures/stores.js';
import { startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { documents, INDEXES, Put, startDocuments } from './fixtures/documents.js';

const sale = (seller: string, at: string, pence = 1, status = 'paid') => ({ seller, at, pence, status });
const byPence = { orderBy: { pence: 'asc' } } as const;
const refusal = (work: Promise<unknown>) =>
  work.then(
    () => 'accepted',
    ({ code, path }) => [code, path].join(' ').trim(),
  );

describe.each(stores)('the $name store', ({ open }) => {
  it('repeats and skips no unchanged document while others change between pages, or a rebuild comes', async () => {
    const app = await startDocuments({ store: await open() });
    await app.put(Array.from({ length: 30 }, (_, n) => [`steady${10 + n}`, { pence: n >> 1 }]));
    const seen: string[] = [];
    let cursor: string | undefined;
    for (let n = 0; n === 0 || cursor; n++) {
      const page = await app.view.query({ ...byPence, limit: 4, cursor });
      seen.push(...page.items.map(({ id }) => id));
      ({ cursor } = page);
      await app.put({ [`early${n}`]: { pence: -n }, [`early${n - 1}`]: undefined, mover: { pence: 2 * n + 1.5 } });
      if (n === 3) await app.projections.rebuild('documents');
    }
    expect(seen.filter((id) => id.startsWith('steady'))).toEqual(
      Array.from({ length: 30 }, (_, n) => `steady${10 + n}`),
    );
  });

  it('takes the longest entries, tells long texts apart, and ends a page of large documents early', async () => {
    const names = 'abcdef'.split('');
    const app = await startDocuments({ store: await open(), indexes: [names, ['pence']] });
    const long = (end: string) =>
      Array.from({ length: 900 }, (_, n) => String.fromCodePoint(0x1f300 + ((n * n * 7) % 700))).join('') + end;
    const all = (text: string) => Object.fromEntries(names.map((name) => [name, text]));
    await app.put({ ['i'.repeat(512)]: all(long('x')), ['j'.repeat(512)]: all(long('x')), k: all(long('y')) });
    expect(await app.ids({ where: { a: long('x') } }, 1)).toEqual(['i'.repeat(512), 'j'.repeat(512)]);
    expect(await app.ids({ orderBy: all('desc') }, 1)).toHaveLength(3);

    for (let n = 0; n < 7; n++) await app.put({ [`big${n}`]: { pence: n, pad: 'x'.repeat(900_000) } });
    const query = { where: { pence: { gte: 0 } }, orderBy: { pence: 'desc' } } as const;
    expect((await app.view.query(query)).items).toHaveLength(5);
    expect(await app.ids(query)).toEqual([6, 5, 4, 3, 2, 1, 0].map((n) => `big${n}`));
  });

  it('keeps its indexes through a replay, a repair, a rebuild and a rollback', async () => {
    const code = { sign: 1 };
    const options = { store: await open(), perKey: true, reapply: true };
    const app = await startDocuments(options, {}, ({ pence }) => ({ pence: code.sign * pence }));
    await app.put({ a: { pence: 1 }, b: { pence: 2 }, c: { pence: 3 } });
    const order = async () =>
      `${(await app.ids(byPence)).join('')} ${await app.view.count({ where: { pence: { lt: 0 } } })}`;
    code.sign = -1;
    await app.projections.repair('documents', 'b', { dryRun: true });
    expect(await order()).toBe('abc 0');
    await app.projections.repair('documents', 'b');
    expect(await order()).toBe('bac 1');
    await app.projections.rebuild('documents');
    expect(await order()).toBe('cba 3');
    await app.put({ a: undefined });
    await app.projections.rollback('documents');
    expect(await order()).toBe('bc 1');
    await app.projections.replay('documents', { force: true });
    expect(await order()).toBe('cb 2');
  });

  it('removes the entries of documents that an earlier writer has stored', async () => {
    const store = await open();
    const first = await startDocuments({ store });
    await first.put(Array.from({ length: 100 }, (_, n) => [`d${n}`, { pence: n }]));
    await first.close();
    const app = await startDocuments({ store }, { namespace: first.namespace });
    await app.put(Array.from({ length: 99 }, (_, n) => [`d${n}`, n === 0 ? { pence: 500 } : undefined]));
    expect([await app.ids(byPence), await app.view.count()]).toEqual([['d99', 'd0'], 2]);
  });

  it('answers an operator who lacks the class, and keeps no record of that', async () => {
    const app = await startDocuments({ store: await open() });
    await app.put({ a: sale('s1', '1'), b: sale('s1', '2'), c: sale('s2', '3') });
    const { projections } = (await startApp({ namespace: app.namespace })).get(BusAdmin);
    const query = { where: { seller: 's1' }, orderBy: { at: 'desc' }, limit: 1 } as const;
    const { items, cursor } = await projections.query('documents', query);
    expect(items).toEqual([{ id: 'b', value: sale('s1', '2') }]);
    expect(await projections.query('documents', { ...query, cursor })).toMatchObject({ items: [{ id: 'a' }] });
    expect(await projections.count('documents', { where: { seller: 's1' } })).toBe(2);
    await expect(projections.query('documents', { where: { buyer: 'b1' } })).rejects.toThrow('Add ["buyer"]');
    expect(await app.redisKeys('ended')).toEqual([]);
  });
});

it("serves the manual's query, with a Date as a bound, and all documents by ID without conditions", async () => {
  const app = await startDocuments();
  const at = (day: number) => `2026-01-0${day}T00:00:00.000Z`;
  await app.put({
    a: sale('s1', at(3)),
    b: sale('s1', at(1)),
    c: sale('s1', at(2), 1, 'open'),
    d: sale('s1', at(4)),
    e: sale('s2', at(5)),
  });
  const where = { seller: 's1', status: 'paid', at: { gte: new Date(at(2)), lt: undefined } };
  expect(await app.ids({ where, orderBy: { at: 'desc' } })).toEqual(['d', 'a']);
  expect(await app.ids({ where: { seller: 's1' } })).toEqual(['b', 'c', 'a', 'd']);
  expect([await app.ids({}, 2), await app.view.count()]).toEqual(['abcde'.split(''), 5]);
});

it('refuses a query that no index serves, and names the index to add', async () => {
  const { view } = await startDocuments();
  const message = (query) => view.query(query).catch((error) => error.message);
  expect(await message({ where: { status: 'paid' }, orderBy: { at: 'desc' } })).toContain(
    'Add ["status", "at"] to its',
  );
  // That index would sort ties by time.
  expect(await message({ where: { seller: 's1' }, orderBy: { status: 'asc' } })).toContain('Add ["seller", "status"]');
  expect(await message({ where: { at: { gt: 'a' }, pence: { gt: 1 } } })).toContain('a range on one property');
  expect(await message({ where: { at: { gt: 'a' } }, ...byPence })).toContain('only by that property');
  expect(await message({ orderBy: { seller: 'asc', at: 'desc' } })).toContain('one direction');
});

it('tells half a surrogate pair from the character that replaces it', async () => {
  const app = await startDocuments();
  await app.put({ half: { pence: '\ud800' }, replaced: { pence: '\ufffd' } });
  expect([await app.ids({ where: { pence: '\ud800' } }), await app.ids({ where: { pence: '\ufffd' } })]).toEqual([
    ['half'],
    ['replaced'],
  ]);
});

it('takes no value for a missing condition', async () => {
  const { view } = await startDocuments();
  const values = [
    undefined,
    {},
    NaN,
    new Date(NaN),
    Promise.resolve('s1'),
    ['s1'],
    { like: 's' },
    { gt: null },
    { gt: 1, lt: 'a' },
    'x'.repeat(20_000),
    { gt: 'x'.repeat(257) },
  ];
  for (const seller of values)
    expect(await refusal(view.count({ where: { seller } }))).toMatch(/^INVALID_CONFIG where.seller/);
  await expect(view.count({ where: { seller: undefined } })).rejects.toThrow('it is undefined. To match any value');
  for (const where of [JSON.parse('{"__proto__":"s1"}'), 's1', null, [], Promise.resolve({}), new Map()])
    expect(await refusal(view.query({ where }))).toBe('INVALID_CONFIG where');
});

it('refuses a cursor that is bad, too long or of another query, without waiting', async () => {
  const app = await startDocuments();
  await app.put({ a: sale('s1', '1'), b: sale('s1', '2'), c: sale('s2', '3') });
  const query = { where: { seller: 's1' }, orderBy: { at: 'asc' }, limit: 1 } as const;
  const cursor = (await app.view.query(query)).cursor!;
  const after = { topic: 'documents', partition: 0, id: '9999999999999-0' };
  const others = [
    { cursor, where: { seller: 's2' } },
    { cursor, orderBy: { at: 'desc' } as const },
    { cursor, where: {}, orderBy: {} },
    ...[
      'x',
      cursor.slice(0, 10),
      `${cursor}!`,
      cursor + 'A'.repeat(1e6),
      (await app.view.list({ limit: 1 })).cursor,
    ].map((bad) => ({ cursor: bad })),
  ];
  for (const other of others)
    expect(await refusal(app.view.query({ ...query, ...other, after, timeout: '1h' }))).toBe('INVALID_RANGE');
  // A bound may move from page to page.
  const moved = await app.view.query({ ...query, where: { seller: 's1', at: { gte: '0' } }, cursor });
  expect(moved.items.map(({ id }) => id)).toEqual(['b']);
});

it('refuses changed indexes under the same version, whatever their order, and fills a new version', async () => {
  const app = await startDocuments();
  const { namespace } = app;
  await app.put({ a: sale('s1', '2'), b: sale('s2', '1') });
  expect(await (await startDocuments({ indexes: INDEXES.toReversed() }, { namespace })).ids(byPence)).toEqual([
    'a',
    'b',
  ]);
  await expect(startDocuments({ indexes: [['at']] }, { namespace })).rejects.toThrow(
    /now has \[\["at"\]\]. Raise "version"/,
  );
  const next = await startDocuments({ indexes: [['at']], version: 2 }, { namespace });
  expect(await next.ids({ orderBy: { at: 'asc' } })).toEqual(['b', 'a']);
  expect(await app.ids(byPence)).toEqual(['a', 'b']);
  const reader = (await startApp({ namespace })).get(Projections).view('documents');
  expect(await reader.count({ where: { at: '1' } })).toBe(1);
});

it.each([[['seller']], [[[]]], [[['a.b']]], [[['a', 'a']]], [['abcdefg'.split('')]]])(
  'refuses the indexes %j at boot',
  async (indexes: any) => {
    await expect(startDocuments({ indexes })).rejects.toMatchObject({ code: 'INVALID_CONFIG', reason: 'bad-option' });
  },
);

describe('a token', () => {
  const topics = { documents: { partitions: 4 } };

  it('is short, safe in a URL, and has a read in another process wait for its events', async () => {
    const web = await startApp({ topics });
    const receipts = await web.bus.publishAll([
      ...Array.from({ length: 200 }, (_, n) => new Put(`d${n}`, { pence: n })),
      paid('a', 1),
    ]);
    const after = tokenOf(receipts);
    expect([after.split('~').length, encodeURIComponent(after)]).toEqual([5, after]);
    const { view } = await startDocuments({}, { namespace: web.namespace, topics });
    expect(await view.count({ after, timeout: '30s' })).toBe(200);
    expect(await view.count({ after: tokenOf([]) })).toBe(200);
  });

  it('is refused at once if it is bad, too long or foreign', async () => {
    const app = await startDocuments({}, { topics });
    const token = tokenOf(await app.put({ a: 1 }));
    const bad = ['x', `${token}~`, `${token} `, 'documents.0.01-0', `${token}~`.repeat(1_000) + token];
    const foreign = ['elsewhere.0.1-0', 'documents.4.1-0', `documents.0.${Date.now() + 5_000}-0`];
    for (const after of [...bad, ...foreign])
      expect(await refusal(app.view.get('a', { after, timeout: '1h' }))).toBe('INVALID_RANGE');
    expect(await refusal(app.view.get('a', { after: [token] as any }))).toMatch(/^INVALID_CONFIG after/);
    expect(await app.get(BusAdmin).status()).toMatchObject({ topics: [{ name: 'documents' }] });
    expect(() => tokenOf({ topic: 'documents', outboxId: '1' } as any)).toThrow('An outbox receipt has no ID yet');
  });
});

it('has the same queries and tokens in the test kit', async () => {
  const imports = [StreamBusTestingModule.forRoot()];
  const module = await Test.createTestingModule({ imports, providers: [documents()] }).compile();
  const after = tokenOf(
    await module.get(StreamBus).publishAll([new Put('a', { pence: 2 }), new Put('b', { pence: 1 })]),
  );
  const { items } = await module
    .get(Projections)
    .view('documents')
    .query({ ...byPence, after });
  expect(items.map(({ id }) => id)).toEqual(['b', 'a']);
});
