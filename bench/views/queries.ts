// Times a page among few and many documents, and a rebuild with and without indexes:  node scripts/run.mjs bench/views/queries.ts
import 'reflect-metadata';
import {
  Apply,
  EventType,
  Projection,
  type ProjectionContext,
  type ProjectionOptions,
  Projections,
  StreamBus,
} from 'nestjs-streambus';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { launchPostgres } from '../../scripts/lib/postgres.mjs';
import { launchRedis } from '../../scripts/lib/redis.mjs';
import { startApp } from '../contenders/bus-app.js';
import { percentile } from '../figures.js';

const [FEW, MANY, REBUILT, SELLERS, PAGES, ROUNDS] = [1_000, 1_000_000, 50_000, 4, 400, 3];
const indexes = [['seller', 'at'], ['pence']];

/** Stands for `count` sales, so that a million documents are quick to make. */
@EventType('sold', { topic: 'sales', businessId: 'first' })
class Sold {
  constructor(
    readonly first: number,
    readonly count: number,
  ) {}
}

interface Sale {
  seller: string;
  at: string;
  pence: number;
}

const timeOf = (n: number) => new Date(1.7e12 + n * 1_000).toISOString();

function sales(name: string, options: ProjectionOptions) {
  @Projection(name, options)
  class Sales {
    @Apply(Sold) sold({ first, count }: Sold, { view }: ProjectionContext): void {
      for (let n = first; n < first + count; n++)
        view.set(`order-${n}`, {
          seller: `s${n % SELLERS}`,
          at: timeOf(n),
          pence: (n * 7_919) % 100_000,
          status: 'paid',
        });
    }
  }
  return Sales;
}

const [redis, postgres] = [await launchRedis(), await launchPostgres()];
const pool = new pg.Pool({ connectionString: postgres.url });
const median = (values: number[]) => Number(percentile(values, 50).toFixed(2));

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function fill(namespace: string, documents: number, perEvent: number, views: Record<string, ProjectionOptions>) {
  const app = await startApp(
    { url: redis.url, namespace },
    Object.entries(views).map(([name, options]) => sales(name, options)),
  );
  const projections = app.get(Projections);
  const after = await app
    .get(StreamBus)
    .publishAll(Array.from({ length: documents / perEvent }, (_, n) => new Sold(n * perEvent, perEvent)));
  for (const name of Object.keys(views)) {
    const count = await projections.view(name).count({ after: after.at(-1), timeout: '10m' });
    if (count !== documents) throw new Error(`${name} has ${count} of ${documents} documents.`);
  }
  return { projections, documents, close: () => app.close() };
}

/** One seller's newest 50, from a place that differs each time. */
async function page({ projections, documents }: Awaited<ReturnType<typeof fill>>, turn: number): Promise<void> {
  const where = { seller: `s${turn % SELLERS}`, at: { lt: timeOf(documents * (0.25 + (0.75 * turn) / PAGES)) } };
  const { items } = await projections.view<Sale>('sales').query({ where, orderBy: { at: 'desc' }, limit: 50 });
  if (items.length !== 50) throw new Error(`A page has ${items.length} documents.`);
}

try {
  const rows: Record<string, object> = {};
  for (const [kind, store] of [
    ['Redis', 'redis'],
    ['Postgres', postgresProjectionStore(pool)],
  ] as const) {
    const both = await fill(`rebuilt-${kind}`, REBUILT, 1, { plain: { store }, indexed: { store, indexes } });
    const [plain, indexed] = [[] as number[], [] as number[]];
    for (let round = 0; round < ROUNDS; round++) {
      plain.push(await timed(() => both.projections.rebuild('plain')));
      indexed.push(await timed(() => both.projections.rebuild('indexed')));
    }
    await both.close();
    const [without, withTwo] = [plain, indexed].map((times) => Math.round((1_000 * REBUILT) / median(times))) as [
      number,
      number,
    ];
    rows[`${kind}: events/s of a rebuild, with no index and two`] = {
      first: without,
      second: withTwo,
      ratio: median([withTwo / without]),
    };

    const sizes = [
      await fill(`few-${kind}`, FEW, 100, { sales: { store, indexes } }),
      await fill(`many-${kind}`, MANY, 100, { sales: { store, indexes } }),
    ];
    const times: [number[], number[]] = [[], []];
    for (let turn = 0; turn < PAGES; turn++)
      for (const [place, size] of sizes.entries()) times[place]!.push(await timed(() => page(size, turn)));
    for (const size of sizes) await size.close();
    const [few, many] = times.map(median) as [number, number];
    rows[`${kind}: ms for a page, among 1,000 and a million`] = {
      first: few,
      second: many,
      ratio: median([many / few]),
    };
  }
  console.table(rows);
} finally {
  await pool.end();
  await Promise.all([redis.stop(), postgres.stop()]);
}
