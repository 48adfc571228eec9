import { expect, it } from '@jest/globals';
import {
  Apply,
  BusAdmin,
  EventType,
  Personal,
  Projection,
  Projections,
  SubjectErased,
  tokenOf,
} from 'nestjs-streambus';
import { postgresArchive, postgresProjectionStore } from 'nestjs-streambus/postgres';
import { payments } from '../projecting/fixtures/projections.js';
import { BRISK, connect, startApp } from '../support/app.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { startDocuments } from './fixtures/documents.js';
import { startWeb } from './fixtures/web.js';

@EventType('joined', { topic: 'members', key: 'id', subject: 'id' })
class Joined {
  @Personal() email?: string;

  constructor(
    readonly id: string,
    email: string,
  ) {
    this.email = email;
  }
}

function members(store) {
  @Projection('members', { store, perKey: true, indexes: [['email']] })
  class Members {
    @Apply(Joined) joined({ id, email }: Joined, { view }) {
      view.set(id, { email });
    }

    @Apply(SubjectErased) erased({ subject }: SubjectErased, { view }) {
      view.set(subject, {});
    }
  }
  return Members;
}

it.each(['Redis', 'Postgres'])('keeps no erased value in an index in %s', async (kind) => {
  const [{ url }, { pool }] = [await startRedis(), await freshDatabase()];
  const providers = [members(kind === 'Redis' ? 'redis' : postgresProjectionStore(pool))];
  const app = await startApp({ redis: url, providers, personalData: { keys: 'redis' }, timing: BRISK });
  const view = app.get(Projections).view('members');
  const after = await app.bus.publishAll([new Joined('ann', 'ann@example.com'), new Joined('bob', 'bob@example.com')]);
  expect(await view.count({ where: { email: 'ann@example.com' }, after })).toBe(1);
  await app.get(Projections).rebuild('members');
  const redis = connect(url);
  const entries = async (): Promise<string[]> =>
    kind === 'Redis'
      ? (await Promise.all((await redis.keys('*:indexed:*')).map((key) => redis.zrange(key, '0', '-1')))).flat()
      : (await pool.query('SELECT id FROM streambus_indexed')).rows.map(({ id }) => String(id));
  expect((await entries()).filter((entry) => entry.includes('ann@'))).toHaveLength(2);

  expect(await app.get(BusAdmin).erase('ann')).toBe(true);
  expect((await entries()).map((entry) => entry.includes('ann@'))).toEqual([false, false]);
  expect((await view.query({ where: { email: null } })).items.map(({ id }) => id)).toEqual(['ann']);
});

it('has its indexes, cursors and tokens again after Redis is lost', async () => {
  const [{ url }, { pool }] = [await startRedis(), await freshDatabase()];
  const app = await startDocuments({}, { redis: url, archive: postgresArchive(pool), timing: BRISK });
  await app.put({ a: { pence: 3 }, b: { pence: 2 }, c: { pence: 1 } });
  const query = {
    orderBy: { pence: 'asc' },
    after: tokenOf(await app.put({ a: { pence: 0 } })),
    timeout: '30s',
  } as const;
  const { cursor } = await app.view.query({ ...query, limit: 1 });
  await connect(url).flushall();
  expect((await app.view.query({ ...query, cursor })).items.map(({ id }) => id)).toEqual(['c', 'b']);
});

it('misses nothing in a feed while Redis is lost, or when only the archive has its place', async () => {
  const [{ url }, { pool }] = [await startRedis(), await freshDatabase()];
  const web = await startWeb({ redis: url, archive: postgresArchive(pool), send: ({ pence }) => pence });
  const feed = await web.watch();
  await feed.has(1);
  const start = feed.id;
  for (let n = 0; n < 3; n++) {
    await until('they are stored', () => web.bus.publishAll(payments('a', 2 * n + 1, 2 * n + 2)));
    await connect(url).flushall();
  }
  expect(await (await web.watch(start)).has(6)).toEqual([1, 2, 3, 4, 5, 6]);
  expect(await feed.has(7)).toEqual(['start', 1, 2, 3, 4, 5, 6]);
});
