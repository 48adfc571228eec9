// A client sends its events again after a deploy that has changed their schema.
import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { BusAdmin, EventType, Personal, StreamBus } from 'nestjs-streambus';
import { postgresArchive, postgresKeyStore } from 'nestjs-streambus/postgres';
import { StreamBusTestingModule, TestBus } from 'nestjs-streambus/testing';
import { startBackedUp } from '../archive/fixtures/backups.js';
import { startApp } from '../support/app.js';
import { freshDatabase } from '../support/postgres.js';

const options = { topic: 'sales', key: 'till', businessId: 'id', subject: 'buyer' } as const;

class Sale {
  till = 't1';
  buyer = 'b1';
  @Personal() email?: string | null;

  constructor(readonly id: string) {}
}

@EventType('sold', options)
class SoldBefore extends Sale {
  pounds = 5;
}

@EventType('sold', {
  ...options,
  schema: 2,
  upcast: { 1: ({ pounds, ...rest }) => ({ ...rest, pence: pounds * 100 }) },
})
class Sold extends Sale {
  pence = 500;
}

const brief = (receipts) => receipts.map(({ version, duplicate }) => (duplicate ? `${version} again` : version));
const withEmail = (sale) => Object.assign(sale, { email: 'shop@example.com' });

async function onServers(archived: boolean, more = {}) {
  const { pool } = await freshDatabase();
  const archive = archived && { archive: postgresArchive(pool) };
  const { bus, get } = await startApp({ ...archive, personalData: { keys: postgresKeyStore(pool) }, ...more });
  return { bus, erase: (subject) => get(BusAdmin).erase(subject) };
}

async function onKit() {
  const app = await Test.createTestingModule({ imports: [StreamBusTestingModule.forRoot()] }).compile();
  return { bus: app.get(StreamBus), erase: (subject) => app.get(TestBus).erase(subject) };
}

describe.each([
  ['Redis', () => onServers(false)],
  ['an archive', () => onServers(true)],
  ['the test kit', onKit],
])('on %s', (_, start) => {
  it('stores the new events of a call that also has a repeat', async () => {
    const { bus } = await start();
    await bus.publish(new SoldBefore('s1'));
    expect(brief(await bus.publishAll([new Sold('s2'), new Sold('s1'), new Sold('s3')]))).toEqual([2, '1 again', 3]);
  });

  it('stores nothing of such a call if the repeat has another amount, and goes on with later calls', async () => {
    const { bus } = await start();
    await bus.publish(new SoldBefore('s1'));
    const refused = bus.publishAll([new Sold('s2'), Object.assign(new Sold('s1'), { pence: 501 })]);
    const later = bus.publish(new Sold('s3'));
    await expect(refused).rejects.toMatchObject({ code: 'DUPLICATE_CONFLICT' });
    expect(brief([await later])).toEqual([2]);
  });

  it('keeps the order of calls that were not awaited', async () => {
    const { bus } = await start();
    await bus.publishAll([new SoldBefore('s1'), new SoldBefore('s2')]);
    const calls = [['a'], ['b', 's1'], ['c'], ['s2', 'd'], ['e']].map((ids) =>
      bus.publishAll(ids.map((id) => new Sold(id))),
    );
    expect(brief((await Promise.all(calls)).flat())).toEqual([3, 4, '1 again', 5, '2 again', 6, 7]);
  });

  it('knows a repeat whose personal data has been erased since, and still compares the rest', async () => {
    const { bus, erase } = await start();
    await bus.publish(withEmail(new SoldBefore('s1')));
    const other = Object.assign(new Sold('s1'), { email: 'other@example.com' });
    await expect(bus.publish(other)).rejects.toMatchObject({ code: 'DUPLICATE_CONFLICT' });
    await erase('b1');
    expect(brief([await bus.publish(withEmail(new Sold('s1')))])).toEqual(['1 again']);
    const dearer = Object.assign(withEmail(new Sold('s1')), { pence: 501 });
    await expect(bus.publish(dearer)).rejects.toMatchObject({ code: 'DUPLICATE_CONFLICT' });
  });
});

it('finds the first event in the archive while Redis is back at an older file', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const { bus } = await onServers(true, { redis, timing: { archivePollMs: 60_000 } });
  await bus.publish(new SoldBefore('s0'));
  await backUp();
  await bus.publish(new SoldBefore('s1'));
  await goBack();
  expect(brief([await bus.publish(new Sold('s1'))])).toEqual(['2 again']);
});
