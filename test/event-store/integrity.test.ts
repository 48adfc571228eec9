import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { transformSync } from '@swc/core';
import { Aggregate, Apply, BusAdmin, EventStore } from 'nestjs-streambus';
import { swcOptions } from '../../scripts/lib/swc-options.mjs';
import { tokensOf } from '../docs/pages.js';
import { connect, startApp } from '../support/app.js';
import { projectRoot } from '../support/child.js';
import { onCleanup } from '../support/cleanup.js';
import { Paid, paid } from '../support/events.js';
import { payments } from './fixtures/account.js';

@Aggregate({ topic: 'payments', snapshotEvery: 3 })
class Balance {
  pence = 0;
  @Apply(Paid) paid({ pence }: Paid) {
    this.pence += pence;
  }
}

async function start() {
  const app = await startApp();
  const redis = connect();
  const stream = `${app.namespace}:payments`;
  const addForeign = (event: object, ...more: string[]) =>
    redis.xadd(stream, '*', 'type', 'paid', 'data', JSON.stringify(event), ...more);
  return { ...app, store: app.get(EventStore), redis, stream, addForeign };
}

it.each([
  ['all', 0, 4],
  ['an early one', 1, 2],
])('refuses a key with a snapshot once %s of its events is deleted', async (_, from, to) => {
  const { store, redis, stream } = await start();
  const receipts = await store.append('payments', 'A', payments('A', 4));
  await store.load(Balance, 'A');
  await redis.xdel(stream, ...receipts.slice(from, to).map(({ id }) => id));
  await expect(store.load(Balance, 'A')).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
  await expect(store.execute(Balance, 'A', () => [paid('A', 9)])).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
});

it.each([
  ['states its key', ['key', 'A']],
  ['leaves its key to be derived', []],
  ['claims a version', ['key', 'A', 'version', '1']],
])("refuses a key for which another program's entry %s, until that is deleted", async (_, fields) => {
  const { store, get, redis, stream, addForeign } = await start();
  await store.append('payments', 'B', payments('B', 2));
  const id = (await addForeign(paid('A'), ...fields))!;
  const refusal = { code: 'INVALID_EVENT', message: expect.stringContaining(`Another program wrote entry ${id}`) };
  await expect(store.load(Balance, 'A')).rejects.toMatchObject(refusal);
  await expect(store.append('payments', 'A', [paid('A', 2)], { expectedVersion: 0 })).rejects.toMatchObject(refusal);
  const { findings } = await get(BusAdmin).doctor();
  expect(findings).toContainEqual(
    expect.objectContaining({ check: 'foreign-entries', message: expect.stringContaining(id) }),
  );

  expect(await store.append('payments', 'B', [paid('B', 3)], { expectedVersion: 2 })).toMatchObject([{ version: 3 }]);
  expect(await store.load(Balance, 'B')).toMatchObject({ state: { pence: 6 } });
  await redis.xdel(stream, id);
  expect(await store.execute(Balance, 'A', () => [paid('A')])).toMatchObject([{ version: 1 }]);
});

it("finds another program's entry that comes after an earlier search, behind many of its own", async () => {
  const { store, bus, addForeign } = await start();
  await addForeign(paid('other'));
  expect(await store.load(Balance, 'A')).toMatchObject({ version: 0 });
  await bus.publishAll(payments('B', 2_500));
  await addForeign(paid('A'));
  await expect(store.load(Balance, 'A')).rejects.toMatchObject({ code: 'INVALID_EVENT' });
});

it("withdraws once with the manual's wallet, though the command is repeated", async () => {
  const [example] = tokensOf('docs/event-store.md', 'code');
  const cache = join(projectRoot, '.cache');
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, 'wallet-'));
  onCleanup(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'wallet.js'), transformSync(example.text, swcOptions as any).code);
  const { Account, Moved, Withdrawals } = await import(join(folder, 'wallet.js'));
  const { bus, get } = await startApp({ providers: [Withdrawals] });
  await bus.publish(new Moved({ accountId: 'A', pence: 100 }));
  const [receipt] = await get(Withdrawals).withdraw('m1', 'A', 100);
  expect(await get(Withdrawals).withdraw('m1', 'A', 100)).toEqual([{ ...receipt, duplicate: true }]);
  expect(await get(EventStore).load(Account, 'A')).toMatchObject({ state: { pence: 0 }, version: 2 });
});
