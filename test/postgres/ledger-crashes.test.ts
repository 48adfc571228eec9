import { randomInt } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { startApp } from '../support/app.js';
import { startChild } from '../support/child.js';
import { paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';

const PODS = 2;
const KILLS = 12;
const ACCOUNTS = 40;

it('credits each payment once and in order while its handler is killed again and again', async () => {
  const { pool, url } = await freshDatabase();
  await pool.query(`CREATE TABLE accounts AS
    SELECT 'a' || n AS id, '{}'::int[] AS credits FROM generate_series(0, ${ACCOUNTS - 1}) AS n`);
  const { bus, namespace } = await startApp();
  const startPod = () => startChild('test/postgres/fixtures/balances-pod.ts', { args: [url, namespace] });
  let rounds = 0;

  function payEveryAccount() {
    rounds++;
    return bus.publishAll(Array.from({ length: ACCOUNTS }, (_, n) => paid(`a${n}`, rounds)));
  }

  async function runAndKill() {
    for (let kill = 0; kill < KILLS / PODS; kill++) {
      const pod = startPod();
      await pod.waitFor('it has booted', ({ booted }) => booted);
      let credits = randomInt(1, 30);
      pod.process.on('message', () => --credits === 0 && pod.signal('SIGKILL'));
      await until('it is killed in mid-work', async () => pod.exit ?? !(await payEveryAccount()));
      expect({ ...pod.exit, stderr: pod.stderr }).toMatchObject({ signal: 'SIGKILL' });
    }
  }
  await Promise.all(Array.from({ length: PODS }, runAndKill));

  startPod();
  await payEveryAccount();
  const behind = () => pool.query('SELECT FROM accounts WHERE $1 <> ALL (credits)', [rounds]);
  await until('every account has its last payment', async () => (await behind()).rowCount === 0, {
    timeoutMs: 120_000,
  });
  const expected = { credits: Array.from({ length: rounds }, (_, n) => n + 1) };
  expect((await pool.query('SELECT credits FROM accounts')).rows).toEqual(Array(ACCOUNTS).fill(expected));
}, 300_000);
