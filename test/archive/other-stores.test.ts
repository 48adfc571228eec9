import { describe, expect, it } from '@jest/globals';
import { BusAdmin, EventType } from 'nestjs-streambus';
import { hash } from 'node:crypto';
import { connect, startApp } from '../support/app.js';
import { until } from '../support/until.js';
import { linesOf, startArchived } from './fixtures/archived.js';

const topic = 'past';

async function importer(app: { get }) {
  const admin: BusAdmin = app.get(BusAdmin);
  const run = async (lines: object[], options = {}) => {
    const reasons: string[] = [];
    const onRejected = ({ message }) => reasons.push(message);
    return {
      ...(await admin.importLines(
        lines.map((line) => JSON.stringify(line)),
        { topic, onRejected, ...options },
      )),
      reasons,
    };
  };
  return { run, stored: async (name = topic) => (await linesOf(admin, name)).map((line) => JSON.parse(line)) };
}

describe.each([
  ['in Redis', startApp],
  ['archived', startArchived],
])('%s', (_, start) => {
  it('rejects a decimal that it would round, and takes a double however it is written', async () => {
    const admin = (await start()).get(BusAdmin);
    const isTaken = async (n: string) =>
      (await admin.importLines([`{"id":"${n}","type":"counted","data":{"n":${n}}}`], { topic })).imported === 1;
    for (const n of ['99999999999999.99', '-0.123456789012345678901'])
      expect([n, await isTaken(n)]).toEqual([n, false]);
    for (const n of ['0.10000000000000001', '0.30000000000000004', '12.5000000000000000000', '0.0000000000000000000'])
      expect([n, await isTaken(n)]).toEqual([n, true]);
  });

  it('rejects another event under a business ID, which readers would drop, and stores the same one again', async () => {
    const { run } = await importer(await start());
    const lines = [10, 10, 20].map((n, place) => ({
      type: 'paid',
      key: 'a',
      version: place + 1,
      businessId: 'p',
      data: { n },
    }));
    expect(await run(lines)).toMatchObject({
      imported: 2,
      rejected: 1,
      reasons: [expect.stringContaining('business ID')],
    });
    expect(await run(lines)).toMatchObject({ imported: 0, rejected: 1 });
  });

  it('tells the lines of two files apart whose IDs are the same, and each from a rerun', async () => {
    const { run } = await importer(await start());
    const file = (type: string, rest: object) => [1, 2].map((id) => ({ id, type, data: { id }, ...rest }));
    const files = [
      file('placed', {}),
      file('refunded', {}),
      file('placed', { data: { other: true } }),
      file('placed', { occurredAt: 1e12 }),
      file('placed', { source: 'second' }),
      file('placed', { key: 'a' }),
      file('placed', { key: 'b' }),
    ];
    for (const lines of files) expect(await run(lines)).toMatchObject({ imported: 2, rejected: 0 });
    expect(await run(files.flat())).toMatchObject({ imported: 0, existing: 14 });
    expect(await run(file('placed', { occurredAt: 1e12, data: {} }))).toMatchObject({
      rejected: 2,
      reasons: [/Another event/, /Another event/].map((one) => expect.stringMatching(one)),
    });
  });

  it('refuses a file that counts from 0 whole, and takes it when it is told', async () => {
    const { run, stored } = await importer(await start());
    const lines = [0, 1].flatMap((version) =>
      ['a', 'b'].map((key) => ({ type: `step${version}`, key, version: String(version), data: '{"n":1}' })),
    );
    expect(await run(lines)).toMatchObject({
      imported: 0,
      rejected: 4,
      reasons: lines.map(() => expect.stringContaining('--first-version 0')),
    });
    expect(await run(lines, { firstVersion: 0 })).toMatchObject({ imported: 4 });
    expect(await run(lines, { firstVersion: 0 })).toMatchObject({ existing: 4 });
    expect(await stored()).toMatchObject(
      [1, 1, 2, 2].map((version) => ({ version, type: `step${version - 1}`, data: { n: 1 } })),
    );
  });
});

it("keeps a key's order across a bad line and its mending", async () => {
  const { run, stored } = await importer(await startApp());
  const lines = [1, 2, 3].map((id) => ({ id, type: 'moved', key: 'a', data: { id } }));
  expect(await run([lines[0], { ...lines[1], created: 'May' }, lines[2]])).toMatchObject({
    imported: 1,
    reasons: [expect.stringContaining('"created", which would be lost'), expect.stringContaining('An earlier line')],
  });
  await run(lines);
  expect((await stored()).map(({ data }) => data.id)).toEqual([1, 2, 3]);
});

it("keeps a CloudEvent's time, key and attributes", async () => {
  EventType('keyed', { topic, key: (event) => event.wallet })(class Keyed {});
  const { run, stored } = await importer(await startApp());
  const cloud = {
    specversion: '1.0',
    source: '/tills',
    time: '2020-02-03T04:05:06+01:00',
    subject: 'wallets/7',
    region: 'north',
    data: { wallet: '7' },
  };
  const lines = [
    { ...cloud, id: 'a', type: 'other' },
    { ...cloud, id: 'b', type: 'other', partitionkey: 'p' },
    { ...cloud, id: 'c', type: 'keyed' },
  ];
  expect(await run([...lines, { ...cloud, id: 'd', type: 'other', data_base64: 'AA==' }])).toMatchObject({
    imported: 3,
    rejected: 1,
  });
  expect(await run(lines)).toMatchObject({ existing: 3 });
  expect(await stored()).toMatchObject(
    ['wallets/7', 'p', '7'].map((key) => ({
      key,
      occurredAt: '2020-02-03T03:05:06.000Z',
      meta: { cloudEvent: { source: '/tills', region: 'north' } },
    })),
  );
});

it('has no second effect after retention, and takes no other file for the first', async () => {
  const app = await startApp({ topics: { [topic]: { retention: { maxLength: 1 } } } });
  const { run } = await importer(app);
  const file = (data: object) =>
    [
      ['a', 1],
      ['a', 2],
      ['b', 1],
      ['b', 2],
    ].map(([key, version]) => ({ type: 'moved', key, version, data }));
  await run(file({}));
  await until('it is trimmed', async () => (await connect().xlen(`${app.namespace}:${topic}`)) === 1);
  expect(await run(file({}))).toMatchObject({ imported: 0, existing: 4 });
  expect(await run(file({ other: true }).slice(2))).toMatchObject({ imported: 0, existing: 0, rejected: 2 });
});

it('knows the lines that format 2 has imported', async () => {
  const app = await startApp();
  const [{ run }, redis, stream] = [await importer(app), connect(), `${app.namespace}:${topic}`];
  const id = await redis.xadd(stream, '*', 'type', 'placed', 'data', '{}');
  const token = `import ${hash('sha256', JSON.stringify([null, null, 1]), 'base64url').slice(0, 22)}`;
  await redis.hset(`${app.namespace}:{${stream}}:once`, token, `9999999999999 ${id} 0`);
  expect(await run([{ id: 1, type: 'placed', data: {} }])).toMatchObject({ existing: 1 });
  expect(await run([{ id: 1, type: 'refunded', data: {} }])).toMatchObject({ rejected: 1 });
});

it('publishes a line without its class only if it states which of several schemas it has', async () => {
  @EventType('weighed', { topic: 'scales', schema: 2, upcast: { 1: ({ n }) => ({ n: n * 100 }) } })
  class Weighed {
    n = 5;
  }
  const { bus, get } = await startApp();
  await bus.publish(new Weighed());
  const publish = (meta?: object) =>
    get(BusAdmin).publishLines([JSON.stringify({ topic: 'scales', type: 'weighed', data: { n: 5 }, meta })]);
  expect([await publish(), await publish({ schema: 2 })]).toMatchObject([{ rejected: 1 }, { published: 1 }]);
});
