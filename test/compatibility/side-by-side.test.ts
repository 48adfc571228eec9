import { expect, it } from '@jest/globals';
import { newNamespace } from '../support/app.js';
import { type Child, startChild } from '../support/child.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';

const accounts = Array.from({ length: 20 }, (_, n) => `account ${n + 10}`);

it('shares groups and projections with a released pod through an upgrade and back, without loss or reordering', async () => {
  const namespace = newNamespace();
  const { url: database, pool } = await freshDatabase();
  for (const table of ['mailed', 'billed'])
    await pool.query(`CREATE TABLE ${table} (place serial, pod text, account text, pence int)`);
  async function start(name: 'old' | 'new') {
    const args = [JSON.stringify({ name, namespace, database })];
    const pod = startChild(new URL('fixtures/pod.ts', import.meta.url), { args, release: name === 'old' });
    await pod.waitFor('it has booted', ({ booted }) => booted);
    return pod;
  }
  const sent: number[] = [];
  /** The pods take turns at publishing a round, and then each repeats it and reads both projections. */
  async function publish(rounds: number, ...pods: Child[]) {
    for (let round = 0; round < rounds; round++) {
      const n = sent.push(sent.length + 1);
      for (const [place, pod] of (round % 2 ? pods : pods.toReversed()).entries()) {
        pod.send({ accounts, n });
        const { receipts, views, errors } = await pod.waitFor(`round ${n} is projected`, (message) => message.n === n);
        expect(receipts).toMatchObject(accounts.map(() => ({ version: n, duplicate: place > 0 })));
        for (const view of views) expect(view).toEqual(accounts.map((id) => ({ id, value: sent })));
        expect(errors).toEqual([]);
      }
    }
  }
  const stop = (pod: Child) => (pod.signal('SIGTERM'), pod.exited);
  const handlers = async (since: number) =>
    (
      await pool.query('SELECT pod FROM mailed WHERE pence > $1 INTERSECT SELECT pod FROM billed WHERE pence > $1', [
        since,
      ])
    ).rowCount;

  let old = await start('old');
  await publish(3, old);
  const next = await start('new');
  do await publish(4, old, next);
  while ((await handlers(3)) !== 2);
  await stop(old);
  await publish(3, next);
  old = await start('old');
  await publish(4, old, next);
  await stop(next);
  await publish(3, old);

  for (const table of ['mailed', 'billed']) {
    await until(
      `all are ${table}`,
      async () => (await pool.query(`SELECT FROM ${table}`)).rowCount! >= sent.length * accounts.length,
    );
    const { rows } = await pool.query(
      `SELECT account, array_agg(pence ORDER BY place) AS pence FROM ${table} GROUP BY 1 ORDER BY 1`,
    );
    expect(rows).toEqual(accounts.map((account) => ({ account, pence: sent })));
  }
});
