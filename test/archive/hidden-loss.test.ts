// Redis loses data, and the topics' records are back before a pod looks at them. That pod must still record the rest.
import { expect, it } from '@jest/globals';
import { BusAdmin, BusHealth } from 'nestjs-streambus';
import { postgresArchive, postgresKeyStore, postgresProjectionStore } from 'nestjs-streambus/postgres';
import { Registered } from '../changing/fixtures/customers.js';
import { payments, startProjecting, totals } from '../projecting/fixtures/projections.js';
import { BRISK, connect, newNamespace, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { startBackedUp } from './fixtures/backups.js';

const fieldsOf = async (client, namespace) => (await client.hkeys(`${namespace}::registry`)).toSorted();

/** Empties Redis but for the topics' records, as if the archive or another pod had restored those at once. */
async function loseAllButTopics(client, namespace) {
  const registry = `${namespace}::registry`;
  const kept = Object.entries(await client.hgetall(registry)).filter(([field]) => /^(topic:|format$)/.test(field));
  await client.multi().flushall().hset(registry, Object.fromEntries(kept)).exec();
}

it.each([true, false])('records its types, projections and key store again, with an archive: %s', async (archived) => {
  const [{ url: redis }, { pool }] = await Promise.all([startRedis(), freshDatabase()]);
  const options = {
    redis,
    namespace: newNamespace(),
    archive: archived ? postgresArchive(pool) : undefined,
    personalData: { keys: postgresKeyStore(pool) },
  };
  const { bus, read } = await startProjecting([totals()], options);
  await bus.publish(new Registered('A'));
  await read('totals', { after: await bus.publishAll(payments('A', 1, 3)) });
  const client = connect(redis);
  const before = await fieldsOf(client, options.namespace);
  expect(before).toEqual(expect.arrayContaining(['types:customers', 'projection:totals', 'store:keys']));

  await loseAllButTopics(client, options.namespace);
  await until('all is recorded again', async () => {
    expect(await fieldsOf(client, options.namespace)).toEqual(expect.arrayContaining(before));
    return true;
  });
  const operator = BusAdmin.connect(options);
  onCleanup(() => operator.close());
  expect(await operator.erase('A')).toBe(true);
});

it('records its types again when Redis goes back to an earlier lease of the same process', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const { namespace } = await startApp({ redis, timing: BRISK });
  const [client, registry] = [connect(redis), `${namespace}::registry`];
  const leases = async () => (await client.hvals(`${namespace}:{${registry}}:processes`)).join();
  // A backup that was made during the boot.
  const types = await client.hget(registry, 'types:customers');
  await client.hdel(registry, 'types:customers');
  await backUp();
  await client.hset(registry, 'types:customers', types!);
  const saved = await leases();
  await until('the lease has been renewed', async () => (await leases()) !== saved);

  await goBack();
  expect(await until('the types are recorded again', () => client.hget(registry, 'types:customers'))).toBe(types);
});

it.each([
  [true, 6 + 15],
  [false, 15],
])("lets a projection with from: 'now' skip nothing after the loss, with an archive: %s", async (archived, sum) => {
  const [{ url: redis }, { pool }] = await Promise.all([startRedis(), freshDatabase()]);
  const options = { redis, namespace: newNamespace(), archive: archived ? postgresArchive(pool) : undefined };
  const earlier = await startProjecting([], options);
  await earlier.bus.publishAll(payments('B', 1, 20));
  await earlier.close();
  const { bus, read } = await startProjecting([totals({ from: 'now' })], options);
  await read('totals', { after: await bus.publishAll(payments('A', 1, 3)) });
  const client = connect(redis);

  await loseAllButTopics(client, options.namespace);
  const after = await bus.publishAll(payments('A', 4, 6));
  await until('the projection is recorded again', () =>
    client.hexists(`${options.namespace}::registry`, 'projection:totals'),
  );
  expect(await until('it has caught up', () => read('totals', { after }))).toEqual({ A: sum });
});

it('goes on when a backup brings back the record of a projection that has since moved to Postgres', async () => {
  const [{ redis, backUp, goBack }, { pool }] = await Promise.all([startBackedUp(), freshDatabase()]);
  const options = { redis, namespace: newNamespace(), archive: postgresArchive(pool), timing: BRISK };
  await (await startProjecting([totals()], options)).close();
  const client = connect(redis);
  await client.hdel(`${options.namespace}::registry`, 'types:payments');
  await backUp();
  const operator = BusAdmin.connect({ redis, namespace: options.namespace, archive: postgresArchive(pool) });
  onCleanup(() => operator.close());
  await operator.projections.remove('totals');
  const { bus, read, get } = await startProjecting([totals({ store: postgresProjectionStore(pool) })], options);

  await goBack();
  await until('the pod has noticed', () => client.hexists(`${options.namespace}::registry`, 'types:payments'));
  expect(await read('totals', { after: await bus.publish(paid('A', 1)) })).toEqual({ A: 1 });
  expect(get(BusHealth).liveness().status).toBe('up');
});

it('handles the events of a topic that has come back with other partitions', async () => {
  const { url: redis } = await startRedis();
  const handled = [];
  const { bus, namespace } = await startApp({
    redis,
    timing: BRISK,
    topics: { payments: { partitions: 4 } },
    providers: [group('billing', { from: 'now' }, ({ pence }) => handled.push(pence))],
  });
  await bus.publish(paid('A', 1));
  await until('it is handled', () => handled.length === 1);

  // As if a service that states no partitions had booted just after the loss.
  const [client, registry] = [connect(redis), `${namespace}::registry`];
  const format = await client.hget(registry, 'format');
  await client.multi().flushall().hset(registry, { format, 'topic:payments': '{"partitions":1}' }).exec();
  await (await startApp({ redis, namespace })).bus.publish(paid('A', 2));
  await until('that is handled too', () => handled.length === 2);
  expect(handled).toEqual([1, 2]);
});
