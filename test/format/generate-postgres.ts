// Writes the fixture with Postgres tables and XNACK:  node scripts/run.mjs --release test/format/generate-postgres.ts
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BusAdmin, Projections } from 'nestjs-streambus';
import { postgresOutbox } from 'nestjs-streambus/postgres';
import { connect, startApp } from '../support/app.js';
import { projectRoot } from '../support/child.js';
import { aborted, figuresOf } from '../support/groups.js';
import { freshDatabase, stopPostgres } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { inPostgres, ledgered, NAMESPACE, Paid, POSTGRES_FIXTURE, topics } from './domain.js';
import { capture } from './image.js';
import { captureTables } from './tables.js';

const server = await startRedis({ flavour: '8.8' });
const redis = connect(server.url);
const { pool, drop } = await freshDatabase();
const admin = BusAdmin.connect({ redis: server.url, namespace: NAMESPACE });

let hanging = false;
const { bus, get, close } = await startApp({
  redis: server.url,
  namespace: NAMESPACE,
  topics,
  shutdown: { drain: 0 },
  outbox: postgresOutbox(pool),
  providers: [
    ledgered(pool, ({ id }, ctx) => id === 'released 1' && ((hanging = true), aborted(ctx))),
    inPostgres('totals', pool),
    inPostgres('removed', pool),
  ],
});

async function throughOutbox(event: Paid): Promise<void> {
  const tx = await pool.connect();
  await tx.query('BEGIN');
  await bus.publish(event, { tx });
  await tx.query('COMMIT');
  tx.release();
}

await bus.publishAll([new Paid('done 1'), new Paid('done 2')]);
await until('billing is done', async () => (await figuresOf(admin, 'billing')).succeeded === 2);
await get(Projections).rebuild('totals');
await throughOutbox(new Paid('done 1', 999));
await until(
  'the outbox has refused it',
  async () => (await pool.query('SELECT FROM streambus_outbox WHERE error IS NOT NULL')).rowCount,
);
const after = await bus.publishAll([new Paid('released 1'), new Paid('released 2')]);
for (const name of ['totals', 'removed']) await get(Projections).view(name).list({ after });
await until('billing hangs', () => hanging);
await close();

await throughOutbox(new Paid('relayed 1'));
await throughOutbox(new Paid('relayed 2'));
await admin.projections.remove('removed');
// A copy from another program, which the ledger and the projection must know for a duplicate.
await redis.xadd(`${NAMESPACE}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(new Paid('done 2')));

const fixture = { redis: await capture(redis, NAMESPACE), postgres: await captureTables(pool) };
writeFileSync(join(projectRoot, POSTGRES_FIXTURE), `${JSON.stringify(fixture, null, 2)}\n`);
admin.close();
redis.disconnect();
await drop();
await Promise.all([server.stop(), stopPostgres()]);
