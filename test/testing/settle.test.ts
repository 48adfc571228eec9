import { setTimeout as delay } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { BusAdmin, PermanentError, Projections } from 'nestjs-streambus';
import { postgresOutbox } from 'nestjs-streambus/postgres';
import { settle, throwawayNamespace } from 'nestjs-streambus/testing';
import { connect, startApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { redisUrl } from '../support/redis.js';
import { Totals } from './fixtures/totals.js';

const timeout = '15s';
const slowRetry = { retry: { delay: '1h', maxDelay: '1h' } };

it.each(['at-least-once', 'at-most-once'] as const)(
  'waits for a chain through %s groups and a projection, from a publish that nobody awaits',
  async (delivery) => {
    const pay = async ({ page }) => bus.publish(paid('A', await delay(20, Number(page))));
    const click = ({ pence }) => pence < 5 && bus.publish(new Clicked(`${pence + 1}`));
    const { app, bus, get } = await startApp({
      providers: [Totals, group('a', { delivery }, pay, [Clicked]), group('b', { delivery }, click)],
    });
    void bus.publish(new Clicked('1'));
    await settle(app, { timeout });
    expect(await get(Projections).view('totals').get('A')).toBe(15);
  },
);

it('says what is left at its timeout, and hurries retries up to a dead letter, which counts as settled', async () => {
  const runs: string[] = [];
  const billing = group('billing', slowRetry, ({ paymentId, account }, { attempt }) => {
    runs.push(`${paymentId}.${attempt}`);
    if (account === 'B') throw new PermanentError('never');
    if (attempt < 3) throw new Error('not yet');
  });
  const { app, bus } = await startApp({ providers: [billing] });
  await bus.publishAll([paid('B', 1), paid('B', 2)]);
  await settle(app, { timeout });
  await bus.publish(paid('A'));
  await expect(settle(app, { timeout: 300 })).rejects.toThrow(/group "billing" has 2 waiting .*skipDelays/);
  await settle(app, { timeout, skipDelays: true });
  expect(runs).toEqual(['B-1.1', 'A-1.1', 'A-1.2', 'A-1.3']);
});

it('waits for due schedules, and with skipDelays fires later ones in order, unless a handler cancels them', async () => {
  const seen: string[] = [];
  const handler = async ({ page }) => {
    seen.push(page);
    if (page === 'second') await bus.cancel(await delay(30, last.scheduleId));
  };
  const { app, bus } = await startApp({ providers: [group('clicks', {}, handler, [Clicked])] });
  const last = await bus.schedule(new Clicked('last'), { delay: '3h' });
  await bus.schedule(new Clicked('second'), { delay: '2h' });
  await bus.schedule(new Clicked('first'), { delay: '1h' });
  await bus.schedule(new Clicked('due'), { delay: 0 });
  await settle(app, { timeout });
  expect(seen).toEqual(['due']);
  await settle(app, { timeout, skipDelays: true });
  expect(seen).toEqual(['due', 'first', 'second']);
});

it("waits for another process's group, and not for one that nobody runs", async () => {
  const seen: string[] = [];
  const other = await startApp({ providers: [group('billing', {}, async () => seen.push(await delay(50, 'done')))] });
  const { app, bus, get } = await startApp({ namespace: other.namespace });
  await bus.publish(paid('A', 1));
  await settle(app, { timeout });
  expect(seen).toEqual(['done']);

  await get(BusAdmin).pause('billing');
  await bus.publish(paid('A', 2));
  await expect(settle(app, { timeout: 100 })).rejects.toThrow(/"billing" is paused and has 1 unread/);
  await other.close();
  await settle(app, { timeout });
});

it('waits for the outbox', async () => {
  const { pool } = await freshDatabase();
  const { app, bus, get } = await startApp({ providers: [Totals], outbox: postgresOutbox(pool) });
  const tx = await pool.connect();
  await tx.query('BEGIN');
  await bus.publish(paid('A', 7), { tx });
  await tx.query('COMMIT');
  tx.release();
  await settle(app, { timeout });
  expect(await get(Projections).view('totals').get('A')).toBe(7);
});

it('names a stalled projection', async () => {
  const { app, bus, get } = await startApp({ providers: [Totals] });
  get(Totals).broken = true;
  await bus.publish(paid('A'));
  await expect(settle(app, { timeout: 1000 })).rejects.toThrow(/"totals" has not caught up.*broken/);
});

it("drops a throwaway namespace's keys and no others", async () => {
  const throwaway = throwawayNamespace(redisUrl());
  const apps = [await startApp({ namespace: throwaway.namespace, providers: [Totals] }), await startApp()];
  for (const { app, bus, close } of apps) {
    await bus.publish(paid('A'));
    await settle(app, { timeout });
    await close();
  }
  await throwaway.drop();
  const redis = connect();
  expect(await redis.keys(`*${throwaway.namespace}*`)).toEqual([]);
  expect(await redis.xlen(`${apps[1]!.namespace}:payments`)).toBe(1);
});
