import { expect, it, jest } from '@jest/globals';
import { payments } from '../projecting/fixtures/projections.js';
import { paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { ARCHIVED, findings, linesOf, startArchived } from './fixtures/archived.js';
import { startBackedUp } from './fixtures/backups.js';

const topics = { payments: { ...ARCHIVED, archive: 'background' as const } };
const upTo = (last) => Array.from({ length: last }, (_, n) => n + 1);

it('is copied by one process at a time, and by another when that stops', async () => {
  const one = await startArchived({ topics });
  const other = await startArchived({ topics, namespace: one.namespace, database: one.database });
  for (let n = 1; n <= 20; n++) await Promise.all([one.bus.publish(paid('A', n)), other.bus.publish(paid('B', n))]);
  await one.close();
  await other.bus.publishAll(payments('A', 21, 30));
  await other.cool();
  const { rows } = await other.pool.query('SELECT position::int FROM streambus_events ORDER BY id_ms, id_seq');
  expect(rows.map(({ position }) => position)).toEqual(upTo(50));
});

it('goes on with what Redis can answer while Postgres is down, trims nothing uncopied, and says so', async () => {
  const proxy = await startProxy(await freshDatabase());
  const { bus, admin, cool, trim, topicStatus } = await startArchived({
    database: proxy.url,
    topics: { payments: { archive: 'background', retention: { maxLength: 2 } } },
  });
  await bus.publishAll([paid('cold', 1), ...payments('hot', 1, 2)]);
  await cool(2);
  proxy.cut();
  expect(await Promise.allSettled([bus.publish(paid('cold', 2)), bus.publishAll(payments('hot', 3, 6))])).toMatchObject(
    [{ reason: { code: 'ARCHIVE_UNAVAILABLE' } }, { value: [{ version: 3 }, {}, {}, { version: 6 }] }],
  );
  expect(await trim()).toBeGreaterThanOrEqual(4);
  expect(await topicStatus()).toMatchObject({
    archive: { events: 3, lag: 4 },
    retentionHeldBy: { reader: 'the archive' },
  });
  expect((await findings(admin, 'archive')).map(({ risk }) => risk)).toContainEqual(
    expect.stringContaining('are only in Redis'),
  );

  proxy.restore();
  await cool(2);
  expect(await bus.publish(paid('cold', 2))).toMatchObject({ version: 2 });
});

it.each(['A', "o'\0\x1f\\", '\x01"A"', '__proto__'])('goes on with the versions of cold key %j', async (key) => {
  const { bus, admin, cool } = await startArchived({ topics });
  await bus.publishAll(payments(key, 1, 2));
  await cool();
  expect(await bus.publishAll([paid('new'), paid(key, 3)])).toMatchObject([{ version: 1 }, { version: 3 }]);
  await cool();
  await bus.schedule(paid(key, 4), { delay: 1 });
  await until('it has fired', async () => (await linesOf(admin)).length === 5);
  expect(await bus.publish(paid(key, 5))).toMatchObject({ version: 5 });
});

it('looks at the archive again when an event has overtaken the look and gone cold', async () => {
  const a = await startArchived({ topics });
  const b = await startArchived({ topics, namespace: a.namespace, database: a.database });
  await a.bus.publishAll(payments('A', 1, 5));
  await a.cool();
  const read = a.env.archive.read.bind(a.env.archive);
  jest.spyOn(a.env.archive, 'read').mockImplementationOnce(async (...args) => {
    const looked = await read(...args);
    await b.bus.publish(paid('A', 6));
    await b.cool();
    return looked;
  });
  expect(await a.bus.publish(paid('A', 7))).toMatchObject({ version: 7 });
});

it('has the versions and business IDs of what was copied, after Redis has gone back', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const first = await startArchived({ redis, topics });
  await first.bus.publishAll(payments('A', 1, 2));
  await backUp();
  await first.bus.publishAll(payments('A', 3, 4));
  await first.close();
  await goBack();
  const { bus } = await startArchived({ redis, topics, namespace: first.namespace, database: first.database });
  expect(await bus.publishAll(payments('A', 4, 5))).toMatchObject([{ version: 4, duplicate: true }, { version: 5 }]);
});

it('loses and doubles nothing that a running process publishes while its topic comes to wait', async () => {
  const { bus, pool, namespace, database } = await startArchived({ topics });
  let [sent, waits] = [0, false];
  async function publish() {
    for (let left = 20; left > 0; left -= Number(waits)) await bus.publish(paid('A', ++sent));
  }
  await Promise.all([publish(), startArchived({ namespace, database }).then(() => (waits = true))]);
  const { rows } = await pool.query(
    "SELECT version::int, (data::json->>'pence')::int AS pence FROM streambus_events ORDER BY position",
  );
  expect(rows).toEqual(upTo(sent).map((n) => ({ version: n, pence: n })));
});
