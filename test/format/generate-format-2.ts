// Writes format-2.json:  node scripts/run.mjs --release test/format/generate-format-2.ts
// The fixture of a published release is never written again. A new format gets a new file.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import { join } from 'node:path';
import { BusAdmin, EventStore, type HandlerContext, Projections } from 'nestjs-streambus';
import pg from 'pg';
import { type AppOptions, connect, startApp } from '../support/app.js';
import { projectRoot, runChild } from '../support/child.js';
import { aborted, figuresOf } from '../support/groups.js';
import { freshDatabase, stopPostgres } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Account, Charged, Clicked, NAMESPACE, Paid } from './domain.js';
import {
  ADOPTED_STREAM,
  CENTURY,
  checkout,
  declined,
  groupsOf,
  hearing,
  Imported,
  Moved,
  Noted,
  optionsOf,
  Packed,
  Placed,
  projectionsOf,
  Registered,
  SECOND_NAMESPACE,
  secondOptionsOf,
  Settled,
  SOON,
  Ticked,
  Wallet,
} from './format-2-domain.js';
import { capture } from './image.js';
import { captureTables } from './tables.js';

// Consumers are named after their host.
os.hostname = () => 'pod';
syncBuiltinESMExports();

// With arguments, this is a child process that runs one stage and is then killed.
const [stage, givenRedis, givenDatabase] = process.argv.slice(2);
// Without XNACK, whose entries no other server could load.
const server = stage ? undefined : await startRedis({ flavour: '7.0' });
const url = givenRedis ?? server!.url;
const databaseUrl = givenDatabase ?? (await freshDatabase()).url;

const redis = connect(url);
const pool = new pg.Pool({ connectionString: databaseUrl, max: 20 }).on('error', () => {});
const options = optionsOf(url, pool);
const admin = BusAdmin.connect({
  redis: url,
  namespace: NAMESPACE,
  archive: options.archive,
  personalData: options.personalData,
});
const groups = groupsOf(pool);
const projections = projectionsOf(pool);

// An operator changes "spare" later, so the application that opens the image does not state it.
const topics = { ...options.topics, spare: { retention: { maxAge: '1d' } } };
const boot = (providers: AppOptions['providers']) =>
  startApp({ ...options, topics, providers, shutdown: { drain: 0 } });
const paid = (...ids: string[]) => ids.map((id) => new Paid(id));
const moved = (...ids: string[]) => ids.map((id) => new Moved(id));
const stored = (ending: string) =>
  until(`a key ends in ${ending}`, async () => (await redis.keys(`*:${ending}`)).length);
const hasRow = (from: string) =>
  until(`there is a row in ${from}`, async () => (await pool.query(`SELECT FROM ${from}`)).rowCount);
const topicStatus = async (topic: string) => (await admin.status()).topics.find(({ name }) => name === topic)!;
const reaches = (name: string, topic: string, figures: object) =>
  until(`${name} has ${JSON.stringify(figures)}`, async () => {
    const row = await figuresOf(admin, name, topic);
    assert.deepEqual(row, { ...row, ...figures });
    return true;
  });

/** Writes an event as another program would, past the dedup at publish. */
const addForeign = (id: string) =>
  redis.xadd(`${NAMESPACE}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(new Paid(id)));
const addImported = (id: string) => redis.xadd(ADOPTED_STREAM, '*', 'data', JSON.stringify(new Imported(id)));

const started = new Set<string>();
const hasStarted = (id: string) => until(`${id} has started`, () => started.has(id));

/** A handler that never finishes some events. */
const hangingOn =
  (...hangs: string[]) =>
  ({ id }: Paid, ctx: HandlerContext) =>
    hangs.includes(id) && (started.add(id), aborted(ctx));

function fail(error: Error): never {
  throw error;
}

function bill({ id }: Paid, ctx: HandlerContext): unknown {
  if (id === 'held 1' || id === 'skipped 1') throw declined();
  if (id === 'retrying 1') throw new Error('The bank is away');
  return hangingOn('pending 1')({ id } as Paid, ctx);
}

async function inTransaction(work: (tx: pg.PoolClient) => Promise<unknown>): Promise<void> {
  const tx = await pool.connect();
  await tx.query('BEGIN');
  await work(tx);
  await tx.query('COMMIT');
  tx.release();
}

/** Two subjects, of which one is erased. */
async function registerAndErase({ bus, get }: Awaited<ReturnType<typeof boot>>): Promise<void> {
  await bus.publishAll([new Registered('kept'), new Registered('erased')]);
  await get(BusAdmin).erase('erased');
}

/** Finished work, snapshots, trimmed streams, cold keys, second generations, and a group that hands back. */
async function runAndStop() {
  const app = await boot([
    groups.billing(bill),
    groups.mail(hangingOn('done 3')),
    groups.booking(({ id }) => id === 'done 2' && fail(declined())),
    groups.reports(() => {}),
    groups.analytics(() => {}),
    groups.importer(() => {}),
    ...Object.values(projections),
    ...checkout(),
  ]);
  const { bus, get } = app;
  await registerAndErase(app);
  await addImported('old 1');
  await bus.publishAll([new Placed('ended'), new Settled('ended'), new Placed('open'), new Noted('open', 'gift')]);
  await bus.publishAll(Array.from({ length: 6 }, (_, n) => new Clicked(['home', 'cart', 'help'][n % 3]!)));

  // "cold" and "idle" leave Redis, since "warm" and "busy" follow them in their partitions.
  const [first] = await bus.publishAll(moved('cold 1', 'cold 2', 'cold 3', 'idle 1'));
  const after = await bus.publishAll(moved('warm 1', 'warm 2', 'busy 1', 'busy 2'));
  assert.notEqual(after[0]!.partition, after[2]!.partition);
  await get(Projections).view('balances').list({ after });

  await bus.publishAll(paid('done 1', 'done 2'));
  await reaches('mail', 'payments', { succeeded: 2 });
  await bus.publish(new Paid('done 3'));
  await hasStarted('done 3');
  await reaches('billing', 'payments', { succeeded: 3 });
  await reaches('booking', 'payments', { succeeded: 2, dead: 1 });
  await get(EventStore).load(Account, 'done');
  await stored('snapshots:*');
  for (const name of ['totals', 'books']) await get(Projections).rebuild(name);

  await inTransaction((tx) => bus.publish(new Paid('done 1', 999), { tx }));
  await inTransaction((tx) => bus.publish(new Ticked(), { tx }));
  await hasRow('streambus_outbox WHERE error IS NOT NULL');
  await until('the outbox has relayed', async () => (await topicStatus('ticks')).length === 1);
  for (const topic of ['clicks', 'wallets'])
    await until(`${topic} is trimmed`, async () => (await topicStatus(topic)).length <= 2);
  await get(EventStore).load(Wallet, 'cold');
  await hasRow('streambus_snapshots');
  await reaches('importer', 'imports', { succeeded: 1 });
  await until('a saga has ended', async () => (await admin.sagaInstance('checkout', 'ended')).ended);
  await app.close();
  await stored('handedBack:mail');
  await admin.pause('mail');
  return { bus, first: first! };
}

const auditing = () => groups.audit(hangingOn('done 3', 'suspect 1'));

const stages = {
  /** Two keys are running when their process dies. After two crashes they are suspects, and run one at a time. */
  async crash() {
    const { bus } = await boot([auditing()]);
    await bus.publish(new Paid('suspect 1'));
    await Promise.all(['done 3', 'suspect 1'].map(hasStarted));
    await reaches('audit', 'payments', { succeeded: 2 });
  },

  /** Work of every other kind, left in the middle. This invoicing does not know `Charged`. */
  async unfinished() {
    const { totals, copy, cache, books, balances } = projections;
    const { bus, get } = await boot([
      hearing(groups.invoicing(bill, [Paid]), ({ key }) => key === 'held' && new Promise(() => {})),
      auditing(),
      groups.statements(hangingOn('cold 2', 'busy 1')),
      groups.labels(() => fail(new Error('The printer is away'))),
      groups.texts(() => {}),
      groups.calls(() => {}),
      groups.partner((_, ctx) => ctx.backOff(SOON)),
      totals,
      copy,
      cache,
      books,
      balances,
      ...checkout({ refused: 'fragile' }),
    ]);
    await until('a suspect is running', async () =>
      (await redis.hvals(`${NAMESPACE}:{${NAMESPACE}:payments}:batches:audit`)).join().includes('"solo"'),
    );
    await admin.pause('audit');
    await Promise.all(['cold 2', 'busy 1'].map(hasStarted));
    await stored('lent:statements');

    await bus.publishAll([new Placed('dead'), new Noted('dead', 'fragile'), new Settled('dead')]);
    await bus.publishAll([new Settled('early'), new Placed('late', SOON)]);
    await reaches('checkout', 'saga.checkout', { dead: 1, waiting: 1, pending: 0, lag: 0 });
    await until('a deadline waits', async () => (await admin.sagaInstance('checkout', 'late')).deadlines.length);

    await bus.publishAll(['a 1', 'b 1', 'a 2'].map((id) => new Packed(id)));
    for (const [name, state] of Object.entries({ labels: 'open', texts: 'limited', partner: 'backing-off' })) {
      await until(`${name} is ${state}`, async () => (await figuresOf(admin, name, 'parcels')).flow?.state === state);
    }
    for (const name of ['texts', 'calls']) await reaches(name, 'parcels', { succeeded: 2 });

    await bus.publishAll([new Clicked('help'), new Clicked('help')]);
    await until('retention is held', async () => (await topicStatus('clicks')).retentionHeldBy);

    const [skipped, , cancelled] = await bus.publishAll(paid('skipped 1', 'held 1', 'held 2', 'held 3'));
    await until('two are dead', async () => (await admin.deadLetters('invoicing')).length === 2);
    await admin.skip('invoicing', [skipped!.id]);
    await admin.cancel('invoicing', cancelled!.id);
    await bus.publish(new Charged('unknown 1'));
    await stored('stuck:billing');
    await addForeign('foreign 1');
    await get(EventStore).load(Account, 'done');

    await bus.schedule(new Paid('done 1', 999), { delay: 1 });
    await stored('schedule-refused');
    await bus.cancel((await bus.schedule(new Paid('withdrawn 1'), { delay: '1h' })).scheduleId);
    await bus.schedule(new Paid('distant 1'), { delay: CENTURY, name: 'reminder' });
    await bus.schedule(new Clicked('later'), { delay: CENTURY, unique: CENTURY });
    await bus.publish(new Clicked('once'), { unique: CENTURY });

    await bus.publishAll(paid('retrying 1', 'retrying 2'));
    await stored('due:billing');
    await bus.publish(new Paid('pending 1'), { meta: { till: '7' }, occurredAt: '1999-12-31T00:00:00.000Z' });
    await hasStarted('pending 1');
    await bus.publishAll(paid('pending 2', 'pending 3'));

    // From here on the archive takes nothing, so Redis has a tail that it lacks.
    await until('all is archived', async () => (await admin.status()).topics.every(({ archive }) => !archive?.lag));
    await pool.query('ALTER TABLE streambus_events ADD CHECK (false) NOT VALID');
    await bus.publishAll(moved('warm 3', 'busy 3', 'new 1'));
    await reaches('statements', 'wallets', { succeeded: 6 });

    await bus.schedule(new Paid('scheduled 1'), { delay: SOON });
    await bus.repeat('often', new Ticked(), { every: SOON });
    await bus.repeat('yearly', new Ticked(), { cron: '0 3 1 7 *', timeZone: 'Europe/London', missed: 'none' });
    for (const name of ['totals', 'books']) {
      await admin.projections.submit(name, { kind: 'rebuild', rate: 4 });
      await admin.projections.submit(name, { kind: 'replay' });
    }
    await admin.projections.submit('copy', { kind: 'rebuild', rate: 1 });
    await Promise.all([':totals}:documents:3', ':copy}:documents:2'].map(stored));
    await hasRow("streambus_documents WHERE projection = 'books' AND generation = 3");
  },
};

async function runAndKill(name: keyof typeof stages): Promise<void> {
  const { signal, stderr } = await runChild(new URL(import.meta.url), {
    args: [name, url, databaseUrl],
    release: true,
  });
  assert.equal(signal, 'SIGKILL', stderr);
}

async function generate(): Promise<void> {
  const second = await startApp(secondOptionsOf(url));
  await registerAndErase(second);
  await second.close();

  const { bus, first } = await runAndStop();
  await admin.projections.remove('removed');
  for (const name of ['crash', 'crash', 'unfinished'] as const) await runAndKill(name);

  // What an operator and other programs do while no pod runs.
  await admin.pause('reports');
  await admin.seek('reports', first.id);
  await admin.projections.cancel('copy', (await admin.projections.statusOf('copy')).jobs[0]!.id);
  await admin.cancel('invoicing', (await admin.trace('payments', 'pending')).events.at(-1)!.id);
  await addForeign('done 1');
  await admin.cancel('invoicing', (await addForeign('foreign 2'))!);
  await addImported('old 2');
  await admin.setTopic('spare', { partitions: 2 });
  await inTransaction((tx) => bus.publishAll(paid('relayed 1', 'relayed 2'), { tx }));
  await inTransaction((tx) => bus.schedule(new Paid('postponed 1'), { tx, delay: SOON }));

  const prefixes = [NAMESPACE, SECOND_NAMESPACE, ADOPTED_STREAM.split(':')[0]!];
  const images = await Promise.all(prefixes.map((prefix) => capture(redis, prefix)));
  const fixture = { writtenAt: Date.now(), redis: Object.assign({}, ...images), postgres: await captureTables(pool) };
  assert.equal(Object.keys(fixture.redis).length, await redis.dbsize());
  const text = `${JSON.stringify(fixture, null, 1)}\n`;
  assert.ok(!text.includes(projectRoot), 'The fixture names a path of this machine');
  writeFileSync(join(projectRoot, 'test/format/format-2.json'), text);
}

try {
  if (stage) {
    await stages[stage as keyof typeof stages]();
    process.kill(process.pid, 'SIGKILL');
  } else await generate();
} catch (error) {
  console.error(error);
  process.exitCode = 1;
}
await Promise.all([server?.stop(), stopPostgres()]);
process.exit();
