import { expect, it } from '@jest/globals';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { Trimmer } from '../../libs/streambus/src/redis/retention/trimmer.js';
import { ARCHIVED, startArchived } from '../archive/fixtures/archived.js';
import { connect } from '../support/app.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { startSaga, withSagaTools } from './fixtures/app.js';
import { Charged, checkout, Placed, Shipped } from './fixtures/checkout.js';

it('lets retention have ended instances, and keeps the open ones', async () => {
  const topics = { 'saga.checkout': { retention: { maxAge: 1 } } };
  const { bus, get, settled, instance, logs } = await startSaga({ providers: [checkout()], topics });
  for (const event of [new Placed('A'), new Shipped('A'), new Placed('B')])
    await bus.publish(event).then(() => settled());
  await new Trimmer(get(Runtime).env).runOnce(new AbortController().signal);
  await expect(instance('A')).rejects.toThrow('no instance');
  await bus.publish(new Charged('B'));
  await settled();
  expect((await instance('B')).state).toEqual({ paid: true });
  expect(logs.filter(({ level }) => level >= 40)).toEqual([]);
});

it('goes on from the archive, and has its open instances and deadlines again after a restore', async () => {
  const { url: redis } = await startRedis();
  const options = { redis, topics: { 'saga.checkout': ARCHIVED, charges: ARCHIVED } };
  const first = withSagaTools(await startArchived({ ...options, providers: [checkout()] }));
  for (const event of [new Placed('A'), new Placed('B'), new Shipped('B')])
    await first.bus.publish(event).then(() => first.settled());
  const [stream] = await first.env.log.streams('saga.checkout');
  await until('Redis has none of it', () =>
    first.trim().then(async () => (await first.env.recent.extent(stream)).length === 0),
  );
  await first.bus.publish(new Charged('A'));
  await first.settled();
  await first.close();

  await connect(redis).flushall();
  const place = { ...options, namespace: first.namespace, database: first.database };
  await (await startArchived({ ...place, topics: {} })).admin.restore();
  const { admin, settled, stored } = withSagaTools(await startArchived({ ...place, providers: [checkout()] }));
  expect(await admin.sagaInstances('checkout')).toMatchObject([{ id: 'A', state: { paid: true } }]);
  await settled(true);
  expect(await stored('charges')).toEqual([
    'charge-requested A',
    'charge-requested B',
    'charged A',
    'refund-requested A',
  ]);
});

it('gives the status of a saga whose topic a booting pod has yet to record', async () => {
  const { close, namespace } = await startSaga({ providers: [checkout()] });
  await close();
  await connect().hdel(`${namespace}::registry`, 'topic:saga.checkout');
  const { admin } = await startSaga({ namespace });
  expect((await admin.status()).sagas).toMatchObject([{ name: 'checkout', open: 0 }]);
});
