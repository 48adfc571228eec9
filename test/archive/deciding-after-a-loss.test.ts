// Redis has gone back to an earlier state, and no pod has noticed yet when a call takes a stream's end for the present.
import { describe, expect, it } from '@jest/globals';
import { Apply, BusAdmin, Projection, SubjectErased } from 'nestjs-streambus';
import { postgresArchive, postgresKeyStore, postgresProjectionStore } from 'nestjs-streambus/postgres';
import { Registered } from '../changing/fixtures/customers.js';
import { payments, startProjecting, totals } from '../projecting/fixtures/projections.js';
import { connect, newNamespace } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { startBackedUp } from './fixtures/backups.js';

async function start() {
  const [{ redis, ...backups }, { pool }] = await Promise.all([startBackedUp(), freshDatabase()]);
  const namespace = newNamespace();
  const options = () => ({
    redis,
    namespace,
    archive: postgresArchive(pool),
    personalData: { keys: postgresKeyStore(pool) },
  });
  function operator() {
    const admin = BusAdmin.connect(options());
    onCleanup(() => admin.close());
    return admin;
  }
  const store = postgresProjectionStore(pool);
  return { ...backups, redis, pool, store, operator, pod: (...providers) => startProjecting(providers, options()) };
}

it.each([
  ['repair', (projections) => projections.repair('totals', 'A')],
  ['rebuild', (projections) => projections.rebuild('totals')],
  ['rollback', (projections) => projections.rollback('totals')],
])('keeps a view in Postgres right through a %s', async (_, job) => {
  const { pod, store, backUp, goBack } = await start();
  const { bus, read, projections } = await pod(totals({ store, perKey: true }));
  await read('totals', { after: await bus.publishAll(payments('A', 1, 3)) });
  await projections.rebuild('totals');
  await backUp();
  await read('totals', { after: await bus.publishAll(payments('A', 4, 10)) });
  await goBack();
  await job(projections);
  expect(await read()).toEqual({ A: 55 });
});

it("gives a new projection with from: 'now' none of the events that are being restored", async () => {
  const { pod, backUp, goBack } = await start();
  const first = await pod();
  await first.bus.publishAll(payments('A', 1, 3));
  await backUp();
  await first.bus.publishAll(payments('A', 4, 10));
  await first.close();
  await goBack();
  const { bus, read } = await pod(totals({ from: 'now' }));
  expect(await read('totals', { after: await bus.publish(paid('A', 11)) })).toEqual({ A: 11 });
});

describe('with no pod running', () => {
  it.each(['an old file', 'nothing'])("exports all of a subject's events when Redis has %s", async (state) => {
    const { pod, operator, backUp, goBack } = await start();
    const { bus, close } = await pod();
    await bus.publish(new Registered('A', '1'));
    if (state === 'an old file') await backUp();
    await bus.publish(new Registered('A', '2'));
    await close();
    await goBack();
    const ids: string[] = [];
    for await (const line of operator().exportSubject('A')) ids.push(JSON.parse(line).data.id);
    expect(ids).toEqual(['A-1', 'A-2']);
  });

  it('finds plain text that an erasure cannot reach', async () => {
    const { pod, operator, redis, pool, backUp, goBack } = await start();
    const { bus, close, namespace } = await pod();
    await bus.publishAll([new Registered('B'), new Registered('C')]);
    await backUp();
    const data = JSON.stringify(new Registered('B', '2'));
    await connect(redis).xadd(`${namespace}:customers`, '*', 'type', 'registered', 'data', data);
    await until(
      'it is archived',
      async () => (await pool.query("SELECT FROM streambus_events WHERE topic = 'customers'")).rowCount === 3,
    );
    await close();
    await goBack();
    const admin = operator();
    expect([await admin.erase('B'), await admin.erase('C')]).toEqual([false, true]);
  });

  it('ends an erasure only once a projection that Redis has forgotten has applied it', async () => {
    const { pod, operator, store, pool, goBack } = await start();
    @Projection('people', { store })
    class People {
      @Apply(Registered) registered({ customer, email }: Registered, { view }) {
        view.set(customer, email);
      }
      @Apply(SubjectErased) erased({ subject }: SubjectErased, { view }) {
        view.delete(subject);
      }
    }
    const { bus, read, close } = await pod(People);
    await read('people', { after: await bus.publish(new Registered('A')) });
    await close();
    await goBack();
    const count = async (rows: string) => (await pool.query(`SELECT FROM ${rows}`)).rowCount;
    const left = operator()
      .erase('A')
      .then(() => count('streambus_documents'));
    await until('the erasure is published', () => count("streambus_events WHERE topic = 'erasures'"));
    await pod(People);
    expect(await left).toBe(0);
  });
});
