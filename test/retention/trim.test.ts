import { expect, it } from '@jest/globals';
import { EventStore, PermanentError } from 'nestjs-streambus';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { TopicAdmin } from '../../libs/streambus/src/ops/topics/topic-admin.js';
import { type AppOptions, connect, startApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { expectNothingLeft, group, latch } from '../support/groups.js';
import { until } from '../support/until.js';
import { startProjecting, totals } from '../projecting/fixtures/projections.js';

const payments = (count: number, accountOf = (n: number) => `K${n}`, from = 1) =>
  Array.from({ length: count }, (_, n) => paid(accountOf(from + n), from + n));

async function startRetained(payments: object, options: AppOptions = {}) {
  const app = await startApp({ topics: { payments }, ...options });
  const admin = new TopicAdmin(app.get(Runtime).env);
  const status = () => admin.statusOf('payments');
  const statusWhen = (what: string, holds: (found: any) => unknown) =>
    until(what, async () => {
      const found = await status();
      return holds(found) ? found : undefined;
    });
  return {
    ...app,
    admin,
    stream: `${app.namespace}:payments`,
    index: `${app.namespace}:{${app.namespace}:payments}:index`,
    trimmedTo: (length: number) => statusWhen(`${length} entries are left`, (found) => found.length === length),
    heldBy: (reader: string, id: string) =>
      statusWhen(
        `${reader} holds ${id}`,
        ({ retentionHeldBy, firstId }) => retentionHeldBy?.reader.startsWith(reader) && firstId === id,
      ),
  };
}

it('trims to maxLength over many steps, with the index, and records what it removed', async () => {
  const { bus, trimmedTo, index } = await startRetained({ retention: { maxLength: 10 } });
  const receipts = await bus.publishAll(payments(3_000, (n) => `K${n % 700}`));
  expect(await trimmedTo(10)).toMatchObject({
    firstId: receipts[2_990].id,
    trimmed: 2_990,
    removedOutside: 0,
    retentionHeldBy: null,
  });
  expect(await connect().hlen(index)).toBe(10);
});

it('trims by maxAge, and leaves younger entries and other topics alone', async () => {
  const { bus, stream, namespace, trimmedTo } = await startRetained({ retention: { maxAge: '1h' } });
  const redis = connect();
  const minutesAgo = (minutes: number) => `${Date.now() - minutes * 60_000}-0`;
  await redis.xadd(`${namespace}:clicks`, minutesAgo(600), 'type', 'clicked', 'page', 'old');
  await bus.publish(new Clicked('new'));
  const ids = [minutesAgo(120), minutesAgo(61), minutesAgo(50)];
  for (const id of ids) await redis.xadd(stream, id, 'note', 'from another program');
  expect(await trimmedTo(1)).toMatchObject({ firstId: ids[2], trimmed: 2 });
  expect(await redis.xlen(`${namespace}:clicks`)).toBe(2);
});

it('applies maxLength to each partition, with several processes trimming at once', async () => {
  const { bus, namespace, trimmedTo } = await startRetained({ partitions: 3, retention: { maxLength: 4 } });
  const other = await startApp({ namespace });
  await Promise.all([bus.publishAll(payments(2_000)), other.bus.publishAll(payments(2_000, undefined, 2_001))]);
  expect(await trimmedTo(12)).toMatchObject({ trimmed: 3_988, removedOutside: 0 });
});

it('takes up a limit that an operator sets', async () => {
  const { bus, admin, trimmedTo } = await startRetained({});
  await bus.publishAll(payments(5));
  await admin.set('payments', { maxLength: 2 });
  expect(await trimmedTo(2)).toMatchObject({ trimmed: 3 });
});

it('never gives part of a history as the whole, and forgets a key with its last event', async () => {
  const { bus, get, trimmedTo } = await startRetained({ retention: { maxLength: 2 } });
  await bus.publishAll([paid('gone'), ...payments(4, () => 'A')]);
  await trimmedTo(2);
  const versions = async (options = {}) => {
    const found: number[] = [];
    for await (const { version } of get(EventStore).read('payments', 'A', options)) found.push(version);
    return found;
  };
  await expect(versions()).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
  expect(await versions({ fromVersion: 3 })).toEqual([3, 4]);
  expect(await bus.publishAll([paid('A', 5), paid('gone', 2)])).toMatchObject([{ version: 5 }, { version: 1 }]);
});

it("keeps a key's index when another program's entry claims its version", async () => {
  const { bus, stream, trimmedTo } = await startRetained({ retention: { maxLength: 1 } });
  await connect().xadd(stream, '*', 'type', 'paid', 'data', '{}', 'key', 'A', 'version', '1');
  await bus.publish(paid('A', 1));
  await trimmedTo(1);
  expect(await bus.publish(paid('A', 2))).toMatchObject({ version: 2 });
});

it('removes nothing that a fast group, a stopped group or a lagging projection needs', async () => {
  const [fast, stopped, slow] = [[] as number[], [] as number[], latch()];
  const stoppedGroup = () => group('stopped', {}, ({ pence }) => stopped.push(pence));
  const { bus, namespace, heldBy, trimmedTo } = await startRetained(
    { retention: { maxLength: 5 } },
    { providers: [group('fast', {}, ({ pence }) => fast.push(pence))] },
  );
  const projecting = await startProjecting([totals({}, ({ pence }) => pence === 21 && slow.opened)], { namespace });
  const first = await startApp({ namespace, providers: [stoppedGroup()] });
  const publish = (from: number, count: number) => bus.publishAll(payments(count, () => 'A', from));

  await publish(1, 10);
  await expectNothingLeft(namespace, 'stopped');
  await first.close();
  const middle = await publish(11, 10);
  await projecting.read('totals', { after: middle });
  const late = await publish(21, 30);
  await expectNothingLeft(namespace, 'fast');
  expect(await heldBy('group stopped', middle[0].id)).toMatchObject({ length: 40 });

  await startApp({ namespace, providers: [stoppedGroup()] });
  expect(await heldBy('projection totals', late[0].id)).toMatchObject({ length: 30 });

  slow.open();
  expect(await projecting.read('totals', { after: late })).toEqual({ A: 1_275 });
  expect(await trimmedTo(5)).toMatchObject({ retentionHeldBy: null });
  const all = Array.from({ length: 50 }, (_, n) => n + 1);
  expect({ fast, stopped }).toEqual({ fast: all, stopped: all });
  await expect(projecting.projections.rebuild('totals')).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
});

it.each([
  ['running', {}, (never: Promise<void>) => never],
  ['waiting for its retry', { retry: { delay: '1h', maxDelay: '1h' } }, () => Promise.reject(new Error('later'))],
  ['dead', {}, () => Promise.reject(new PermanentError('never'))],
])('keeps an event that is %s', async (_state, options, handle) => {
  const release = latch();
  const billing = group('billing', options, ({ account }) => account === 'kept' && handle(release.opened));
  const { bus, stream, heldBy } = await startRetained({ retention: { maxLength: 1 } }, { providers: [billing] });
  // In an earlier millisecond: a waiting event holds back all of its own.
  await connect().xadd(stream, `${Date.now() - 1_000}-0`, 'type', 'paid', 'data', JSON.stringify(paid('early')));
  const [kept] = await bus.publishAll([paid('kept'), ...payments(5)]);
  expect(await heldBy('group billing', kept.id)).toMatchObject({ length: 6, trimmed: 1 });
  release.open();
});

it('keeps what a destroyed group will read when it comes back', async () => {
  const { bus, namespace, stream, heldBy } = await startRetained({ retention: { maxLength: 1 } });
  const pod = await startApp({ namespace, providers: [group('billing', {}, () => {})] });
  await bus.publishAll(payments(3));
  await expectNothingLeft(namespace, 'billing');
  await pod.close();
  await connect().xgroup('DESTROY', stream, 'billing');
  const [next] = await bus.publishAll(payments(3, undefined, 4));
  expect(await heldBy('group billing', next.id)).toMatchObject({ length: 3 });
});

it("keeps what another program's group has not acknowledged", async () => {
  const { bus, stream, heldBy, trimmedTo } = await startRetained({ retention: { maxLength: 1 } });
  const redis = connect();
  await redis.xgroup('CREATE', stream, 'their group', '0', 'MKSTREAM');
  const ids = (await bus.publishAll(payments(6))).map(({ id }) => id);
  await redis.xreadgroup('GROUP', 'their group', 'worker', 'COUNT', 4, 'STREAMS', stream, '>');
  await redis.xack(stream, 'their group', ids[0], ids[1], ids[3]);
  expect(await heldBy('group their group', ids[2])).toMatchObject({ length: 4 });
  await redis.xgroup('DESTROY', stream, 'their group');
  await trimmedTo(1);
});

it('goes on with other topics while one is broken, and logs that once', async () => {
  const retention = { maxLength: 1 };
  const { bus, namespace, logs, trimmedTo } = await startRetained(
    {},
    { topics: { clicks: { retention }, payments: { retention } } },
  );
  await connect().set(`${namespace}:clicks`, 'not a stream');
  await bus.publishAll(payments(1_200));
  await trimmedTo(1);
  await until('it is logged', () => logs.some(({ msg }) => msg.startsWith('Trimming')));
  expect(logs.filter(({ msg }) => msg.startsWith('Trimming'))).toMatchObject([
    { error: expect.stringContaining('WRONGTYPE') },
  ]);
});
