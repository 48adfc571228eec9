// Which version's table a SQL view shows, while versions come and go.
import { expect, it } from '@jest/globals';
import { Apply, Projection } from 'nestjs-streambus';
import { postgresArchive, postgresProjectionStore } from 'nestjs-streambus/postgres';
import { BRISK, connect, newNamespace } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { startProjecting } from './fixtures/projections.js';

// Slow enough for a pod to take its lease again after a loss, before it counts as stopped.
const timing = { ...BRISK, registryPollMs: 1_000 };

async function start() {
  const [{ url: redis }, { pool }] = await Promise.all([startRedis(), freshDatabase()]);
  const [namespace, activated] = [newNamespace(), [] as number[]];
  async function deploy(version) {
    @Projection('list', { version, store: postgresProjectionStore(pool) })
    class List {
      async setup(generation, tx) {
        await tx.query(`CREATE TABLE list_${generation} (pence int)`);
      }
      async activate(tx, generation) {
        await tx.query(`CREATE OR REPLACE VIEW list AS TABLE list_${generation}`);
        activated.push(version);
      }
      async drop(generation, tx) {
        await tx.query(`DROP TABLE IF EXISTS list_${generation}`);
      }
      @Apply(Paid)
      async paid({ pence }, { tx, generation }) {
        await tx.query(`INSERT INTO list_${generation} VALUES ($1)`, [pence]);
      }
    }
    const pod = await startProjecting([List], { redis, namespace, timing, archive: postgresArchive(pool) });
    await until('it is ready', () => !pod.notReady());
    return pod;
  }
  async function expectShown({ bus }, pence) {
    await bus.publish(paid('A', pence));
    await until(
      'the view has it',
      async () => (await pool.query('SELECT FROM list WHERE pence = $1', [pence])).rowCount,
    );
  }
  return { client: connect(redis), namespace, activated, deploy, expectShown };
}

it('goes back to the new version when an old pod that restarted during the deploy has stopped', async () => {
  const { activated, deploy, expectShown } = await start();
  const [old, current] = [await deploy(1), await deploy(2)];
  await old.close();
  const restarted = await deploy(1);
  await expectShown(current, 1);
  await restarted.close();
  await expectShown(current, 2);
  expect(activated).toEqual([1, 2, 1, 2]);
});

it('follows a version that is undone and then deployed again', async () => {
  const { activated, deploy, expectShown } = await start();
  for (const version of [1, 2, 1]) await (await deploy(version)).close();
  const current = await deploy(2);
  expect(activated).toEqual([1, 2, 1, 2]);
  await expectShown(current, 1);
});

it('stays on the new version when Redis is lost while both run', async () => {
  const { client, namespace, activated, deploy, expectShown } = await start();
  const [old, current] = [await deploy(1), await deploy(2)];
  for (let pence = 1; pence <= 4; pence++) {
    await client.flushall();
    await until(
      'both pods are noted',
      async () => (await client.hlen(`${namespace}:{${namespace}::registry}:processes`)) === 2,
    );
    await until('they have recorded their types', () => client.hexists(`${namespace}::registry`, 'types:payments'));
    await expectShown(current, pence);
  }
  await old.close();
  await expectShown(current, 5);
  expect(activated).toEqual([1, 2]);
});
