import { expect, it } from '@jest/globals';
import { Apply, BusAdmin, Projection, Projections } from 'nestjs-streambus';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import { startArchived } from '../archive/fixtures/archived.js';
import { payments, sumTo } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';

/** While `bug.on`, it counts double and leaves a stray document. */
function balances(options = {}) {
  const bug = { on: true };
  @Projection('balances', { perKey: true, ...options })
  class Balances {
    @Apply(Paid) async paid({ account, pence }, { view }) {
      view.set(account, ((await view.get(account)) ?? 0) + (bug.on ? 2 : 1) * pence);
      if (bug.on) view.set(`${account}:stray`, true);
    }
  }
  return { bug, providers: [Balances] };
}

async function documents({ get }, after) {
  const { items } = await get(Projections).view('balances').list({ after });
  return Object.fromEntries(items.map(({ id, value }) => [id, value]));
}

it.each(['redis', 'memory', 'postgres'])(
  'repairs one key in the %s store while its events keep coming',
  async (kind) => {
    const { bug, providers } = balances({
      store: kind === 'postgres' ? postgresProjectionStore((await freshDatabase()).pool) : kind,
    });
    const app = await startApp({ providers });
    const projections = app.get(Projections);
    const before = await documents(app, await app.bus.publishAll([...payments('A', 1, 100), paid('A:B'), paid('B')]));
    bug.on = false;
    expect(await projections.repair('balances', 'A', { dryRun: true })).toEqual({
      read: 100,
      applied: 100,
      skipped: 0,
      changed: 2,
      documents: [
        { id: 'A', before: 10_100, after: 5_050 },
        { id: 'A:stray', before: true },
      ],
    });
    expect(await documents(app, [])).toEqual(before);

    let [count, repairing] = [100, true];
    const repair = projections.repair('balances', 'A').finally(() => (repairing = false));
    while (repairing) await app.bus.publish(paid('A', ++count));
    expect((await repair).changed).toBe(2);
    const last = await app.bus.publish(paid('A', ++count));
    expect(await documents(app, last)).toEqual({ A: sumTo(count), 'A:B': 2, 'A:B:stray': true, B: 2, 'B:stray': true });
    await projections.rebuild('balances');
    expect((await documents(app, last)).A).toBe(sumTo(count));
  },
);

it("repairs from the archive, and with another program's entries", async () => {
  const { bug, providers } = balances();
  const app = await startArchived({ providers });
  await app.bus.publishAll(payments('A', 1, 3));
  await connect().xadd(`${app.namespace}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(paid('A', 4)));
  const archived = () => app.pool.query("SELECT FROM streambus_events WHERE topic = 'payments'");
  await until('the archive has taken it in', async () => (await archived()).rowCount === 4);
  await documents(app, await app.bus.publish(paid('B')));
  await app.cool();
  bug.on = false;
  await app.admin.projections.repair('balances', 'A');
  expect((await documents(app, [])).A).toBe(10);
});

it('stalls a perKey projection that writes outside its key, and refuses to repair any other', async () => {
  @Projection('balances', { perKey: true })
  class Leaking {
    @Apply(Paid) paid(_event, { view }) {
      view.set('total', 1);
    }
  }
  const leaking = await startApp({ providers: [Leaking] });
  await leaking.bus.publish(paid('A'));
  const { message } = await until(
    'it stalls',
    async () => (await leaking.get(BusAdmin).projections.statusOf('balances')).error,
  );
  expect(message).toContain('writes outside its key: the document is "total", and its event\'s key is "A"');
  const { get } = await startApp({ providers: balances({ perKey: false }).providers });
  await expect(get(Projections).repair('balances', 'A')).rejects.toThrow('does not declare "perKey: true"');
});

it('has a SQL view follow a rebuild and a rollback', async () => {
  const { pool } = await freshDatabase();
  @Projection('rows', { store: postgresProjectionStore(pool) })
  class Rows {
    setup(generation, tx) {
      return tx.query(`CREATE TABLE rows_${generation} (generation int)`);
    }
    drop(generation, tx) {
      return tx.query(`DROP TABLE rows_${generation}`);
    }
    activate(tx, generation) {
      return tx.query(`CREATE OR REPLACE VIEW rows AS SELECT * FROM rows_${generation}`);
    }
    @Apply(Paid) paid(_event, { tx, generation }) {
      return tx.query(`INSERT INTO rows_${generation} VALUES (${generation})`);
    }
  }
  const { bus, get } = await startApp({ providers: [Rows] });
  const seen = async () => (await pool.query('SELECT generation FROM rows')).rows[0].generation;
  await get(Projections)
    .view('rows')
    .list({ after: await bus.publish(paid('A')) });
  const generations = [
    await seen(),
    await get(Projections).rebuild('rows').then(seen),
    await get(Projections).rollback('rows').then(seen),
  ];
  expect(generations).toEqual([1, 2, 1]);
});
