// Redis goes back to an earlier state while its clients stay connected, and after a reader has seen how far a stream goes.
import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { postgresArchive } from 'nestjs-streambus/postgres';
import { firstValueFrom, map, takeWhile, toArray } from 'rxjs';
import { payments } from '../projecting/fixtures/projections.js';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Paid, paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { startWeb } from '../views/fixtures/web.js';
import { startArchived } from './fixtures/archived.js';
import { startBackedUp } from './fixtures/backups.js';

it.each([true, 'background'] as const)('lets no browser or observer skip events, with archive: %s', async (archive) => {
  const [{ redis, backUp, goBack }, { pool }] = await Promise.all([startBackedUp(), freshDatabase()]);
  const { app, bus, watch } = await startWeb({
    redis,
    archive: postgresArchive(pool),
    topics: { payments: { archive } },
  });
  const open = await watch();
  await bus.publishAll(payments('a', 1, 3));
  await open.has(4);
  const { id } = open;
  await backUp();
  await bus.publishAll(payments('a', 4, 6));
  await open.has(7);
  await until('all is archived', async () =>
    (await app.get(BusAdmin).status()).topics.every((topic) => !topic.archive?.lag),
  );

  await goBack();
  const observed = firstValueFrom(
    bus.observe(Paid, { from: 'start' }).pipe(
      map(({ event }) => event.pence),
      takeWhile((pence) => pence < 7, true),
      toArray(),
    ),
  );
  const returned = await watch(id);
  await until('the browser has caught up', () => returned.got.includes('a-6'));
  await bus.publish(paid('a', 7));
  expect(await observed).toEqual([1, 2, 3, 4, 5, 6, 7]);
  expect(await returned.has(4)).toEqual(['a-4', 'a-5', 'a-6', 'a-7']);
  expect((await open.has(8)).slice(4)).toEqual(['a-4', 'a-5', 'a-6', 'a-7']);
});

/** Counts the lines of an export of 4,000 events, during which Redis goes back to when it had 10. */
async function exportThroughLoss(start) {
  const { redis, backUp, goBack } = await startBackedUp();
  const { bus, close, namespace, pool } = await start({ redis, topics: {} });
  await bus.publishAll(payments('a', 1, 10));
  await backUp();
  await bus.publishAll(payments('a', 11, 4_000));
  await close();
  const operator = BusAdmin.connect({ redis, namespace, archive: pool && postgresArchive(pool) });
  onCleanup(() => operator.close());
  let lines = 0;
  for await (const _ of operator.exportLines('payments')) if (++lines === 1) await goBack();
  return lines;
}

it('exports the whole of an archived topic', async () => {
  expect(await exportThroughLoss(startArchived)).toBe(4_000);
});

it('fails an export of a topic without an archive, rather than end it early', async () => {
  await expect(exportThroughLoss(startApp)).rejects.toMatchObject({
    code: 'REDIS_BEHIND',
    message: expect.stringContaining('while they were being read'),
  });
});
