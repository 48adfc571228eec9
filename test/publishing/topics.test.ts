import { describe, expect, it } from '@jest/globals';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { TopicAdmin } from '../../libs/streambus/src/ops/topics/topic-admin.js';
import { connect, newNamespace, startApp, type TestApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { until } from '../support/until.js';

const adminOf = ({ get }: TestApp) => new TopicAdmin(get(Runtime).env);
const misconfigured = (text: string) => ({ code: 'INVALID_CONFIG', message: expect.stringContaining(text) });

describe('recorded options', () => {
  it('are inherited by a service that omits them, and put a key in the partition of its CRC16', async () => {
    const { namespace } = await startApp({ topics: { payments: { partitions: 10 }, clicks: { partitions: 10 } } });
    const { bus } = await startApp({ namespace });
    // The CRC16 of "123456789" is 12739.
    expect(await bus.publishAll([paid('123456789', 1), paid('123456789', 2)])).toMatchObject([
      { partition: 9 },
      { partition: 9, version: 2 },
    ]);
    expect(await bus.publish(new Clicked('home'), { businessId: 123456789 })).toMatchObject({ partition: 9 });
    expect(await connect().xlen(`${namespace}:payments:9`)).toBe(2);
  });

  it('give receipts in input order over all partitions', async () => {
    const { bus, namespace } = await startApp({ topics: { payments: { partitions: 3 } } });
    const events = Array.from({ length: 30 }, (_, n) => paid(`K${n}`));
    const [receipts, redis] = [await bus.publishAll(events), connect()];
    const stored = await Promise.all(
      receipts.map(({ partition, id }) => redis.xrange(`${namespace}:payments:${partition}`, id, id)),
    );
    expect(stored.map(([entry]) => JSON.parse(entry![1][3]!))).toEqual(events);
    expect(new Set(receipts.map(({ partition }) => partition)).size).toBe(3);
  });

  it.each([[{ partitions: 2 }], [{ dedup: '2h' }], [{ retention: { maxLength: 6 } }], [{ stream: 'other' }]])(
    'fail the boot of a service that gives %j instead',
    async (payments) => {
      const { namespace } = await startApp({ topics: { payments: { dedup: '1h', retention: { maxLength: 5 } } } });
      await expect(startApp({ namespace, topics: { payments } })).rejects.toMatchObject(
        misconfigured('streambus topic set payments'),
      );
      await startApp({ namespace, topics: { payments: { dedup: 3_600_000 } } });
    },
  );

  it('send events to an adopted stream', async () => {
    const namespace = newNamespace();
    const { bus } = await startApp({ namespace, topics: { clicks: { stream: `${namespace}:{legacy}:in` } } });
    await bus.publish(new Clicked('home'));
    expect(await connect().xlen(`${namespace}:{legacy}:in`)).toBe(1);
  });

  it('are refused in a newer stored format', async () => {
    const namespace = newNamespace();
    await connect().hset(`${namespace}::registry`, 'format', 4);
    await expect(startApp({ namespace })).rejects.toMatchObject(misconfigured('Upgrade'));
  });
});

describe('TopicAdmin', () => {
  it('sums a topic over its partitions, and counts what was removed from outside', async () => {
    const app = await startApp({ topics: { payments: { partitions: 2 }, empty: {} } });
    const receipts = [];
    for (let n = 0; n < 10; n++) receipts.push(await app.bus.publish(paid(`K${n}`)));
    await connect().xdel(`${app.namespace}:payments:${receipts[5]!.partition}`, receipts[5]!.id);
    const [empty, payments] = await adminOf(app).status();
    expect(empty).toMatchObject({ name: 'empty', length: 0, firstId: null, lastId: null, retentionHeldBy: null });
    expect(payments).toMatchObject({
      length: 9,
      partitions: 2,
      entriesAdded: 10,
      removedOutside: 1,
      firstId: receipts[0]!.id,
    });
    expect(parseInt(payments!.lastId!)).toBe(parseInt(receipts[9]!.id));
  });

  it('sets and clears options, which running publishers take up', async () => {
    const app = await startApp({ topics: { payments: { retention: { maxAge: '1d' }, keyField: 'k' } } });
    await app.bus.publish(paid('A'));
    const { options } = await adminOf(app).set('payments', {
      maxAge: null,
      maxLength: 50,
      dedup: '1ms',
      partitions: 1,
    });
    expect(options).toEqual({ partitions: 1, maxLength: 50, dedupMs: 1, keyField: 'k' });
    await until('the new window applies', async () => !(await app.bus.publish(paid('A'))).duplicate);
  });

  it('refuses an unknown topic, a bad value and options that cannot go together', async () => {
    const admin = adminOf(await startApp({ topics: { legacy: { stream: `${newNamespace()}:in` } } }));
    await expect(admin.set('legcy', {})).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await expect(admin.set('legacy', { dedup: 'soon' })).rejects.toMatchObject(misconfigured('dedup'));
    await expect(admin.set('legacy', { maxLength: 1 })).rejects.toMatchObject(misconfigured('adopted'));
  });

  it('refuses to move a topic that holds events, and leaves it working', async () => {
    const app = await startApp({ topics: { payments: { partitions: 4 } } });
    await app.bus.publish(paid('123456789'));
    for (const changes of [{ partitions: 2 }, { partitions: null, stream: `${app.namespace}:elsewhere` }]) {
      await expect(adminOf(app).set('payments', changes)).rejects.toMatchObject(misconfigured('To migrate'));
    }
    expect(await app.bus.publishAll(Array.from('ABCDEFGH', (key) => paid(key)))).toHaveLength(8);
  });

  it.each([
    ['partitions', () => ({ partitions: 10 }), 'payments:9'],
    ['stream', (namespace: string) => ({ stream: `${namespace}:moved` }), 'moved'],
  ])('lets no publisher write to the old stream after a change of %s', async (_, changes, key) => {
    const app = await startApp({ topics: { payments: {} } });
    await adminOf(app).set('payments', changes(app.namespace));
    await until('the publisher has followed', () => app.bus.publish(paid('123456789')));
    const redis = connect();
    expect([await redis.xlen(`${app.namespace}:payments`), await redis.xlen(`${app.namespace}:${key}`)]).toEqual([
      0, 1,
    ]);
  });

  it('opens a stream again when a change is taken back', async () => {
    const app = await startApp({ topics: { payments: {} } });
    await adminOf(app).set('payments', { partitions: 3 });
    await adminOf(app).set('payments', { partitions: null });
    expect(await until('it publishes', () => app.bus.publish(paid('A')))).toMatchObject({ partition: 0, version: 1 });
  });
});
