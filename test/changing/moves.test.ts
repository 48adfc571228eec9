// A deploy moves a type to another topic, or a ledger or a projection to another store.
import { describe, expect, it } from '@jest/globals';
import { Apply, BusAdmin, DurableSaga, EventType, On, Projection, StartOn } from 'nestjs-streambus';
import { postgresLedger, postgresProjectionStore } from 'nestjs-streambus/postgres';
import { settle } from 'nestjs-streambus/testing';
import { linesOf, startArchived } from '../archive/fixtures/archived.js';
import { payments, startProjecting, totals } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

let types = 0;

/** One new type, as the builds before and after its move declare it. */
function movedType() {
  const type = `credited-${++types}`;
  const on = (topic: string) => {
    @EventType(type, { topic, key: 'wallet' })
    class Credited {
      constructor(
        readonly wallet: string,
        readonly pence: number,
      ) {}
    }
    return Credited;
  };
  return { type, on };
}

const xadd = (key: string, type: string, data: object) =>
  connect().xadd(key, '*', 'type', type, 'data', JSON.stringify(data));

describe('a history that is imported into a topic with partitions', () => {
  const topics = { wide: { partitions: 3 } };

  /** `readerOf` reads 1, 2 and 3 pence in the old topic, which are then imported into the new one. */
  async function move(readerOf, hasRead) {
    const { on } = movedType();
    const [Old, New] = [on('narrow'), on('wide')];
    const old = await startProjecting([readerOf(Old)], { topics });
    await old.bus.publishAll([1, 2, 3].map((pence) => new Old('w', pence)));
    await hasRead(old);
    await old.get(BusAdmin).importLines(await linesOf(old.get(BusAdmin), 'narrow'), { topic: 'wide' });
    await old.close();
    return { New, deploy: (reader) => startProjecting([reader], { topics, namespace: old.namespace }) };
  }

  it('is not added to a projection a second time', async () => {
    const totalsOf = (Credited, version = 1) => {
      @Projection('totals', { version })
      class Totals {
        @Apply(Credited)
        async credited({ wallet, pence }, { view }) {
          view.set(wallet, ((await view.get(wallet)) ?? 0) + pence);
        }
      }
      return Totals;
    };
    const { New, deploy } = await move(totalsOf, ({ caughtUp }) => caughtUp());
    await expect(deploy(totalsOf(New))).rejects.toThrow('from the topics [narrow], but its class now reads [wide]');
    const { caughtUp, read } = await deploy(totalsOf(New, 2));
    await caughtUp();
    expect(await read()).toEqual({ w: 6 });
  });

  it('is not handled again by a group that does not ask for it', async () => {
    const ran: number[] = [];
    const billingOf = (Credited, options = {}) => group('billing', options, ({ pence }) => ran.push(pence), [Credited]);
    const { New, deploy } = await move(billingOf, () => until('all have run', () => ran.length === 3));
    for (const from of [undefined, 'start', 'oldest', '1700000000000-0'])
      await expect(deploy(billingOf(New, { from }))).rejects.toThrow('in topic "narrow", and is new to topic "wide"');
    const { bus } = await deploy(billingOf(New, { from: 'now' }));
    await bus.publish(new New('w', 4));
    await until('the new event has run', () => ran.includes(4));
    expect(ran).toEqual([1, 2, 3, 4]);
  });

  it('is refused to such a group also when Redis has been lost since', async () => {
    const [{ on }, { url: redis }] = [movedType(), await startRedis()];
    const [Old, New, ran] = [on('narrow'), on('wide'), [] as number[]];
    const billingOf = (Credited, from?) => [group('billing', { from }, ({ pence }) => ran.push(pence), [Credited])];
    const { bus, admin, close, namespace, database } = await startArchived({
      redis,
      topics,
      providers: billingOf(Old),
    });
    await bus.publish(new Old('w', 1));
    await until('it has run', () => ran.length === 1);
    await admin.importLines(await linesOf(admin, 'narrow'), { topic: 'wide' });
    await close();
    await connect(redis).flushall();
    const deploy = (from?) => startArchived({ redis, topics, namespace, database, providers: billingOf(New, from) });
    const refusal = await deploy().catch(({ message }) => message);
    await deploy(/or not \(from: '(.+)'\)/.exec(refusal)![1]);
    expect(await until('it has run as asked', () => ran.length === 2 && ran)).toEqual([1, 1]);
  });

  it("starts no saga's instance twice, and lets an early event follow its start", async () => {
    const [opened, closed, steps] = [movedType(), movedType(), [] as string[]];
    const deploy = async (topic: string, options, namespace?: string) => {
      const [Opened, Closed] = [opened.on(topic), closed.on(topic)];
      @DurableSaga('life', options)
      class Life {
        @StartOn(Opened, 'wallet') opened({ wallet }) {
          steps.push(`opened ${wallet}`);
        }
        @On(Closed, 'wallet') closed({ wallet }, ctx) {
          steps.push(`closed ${wallet}`);
          ctx.end();
        }
      }
      return { ...(await startApp({ topics, providers: [Life], ...(namespace && { namespace }) })), Opened, Closed };
    };
    const old = await deploy('narrow', {});
    await old.bus.publishAll([new old.Opened('open', 1), new old.Closed('early', 1)]);
    await settle(old.app);
    await old.get(BusAdmin).importLines(await linesOf(old.get(BusAdmin), 'narrow'), { topic: 'wide' });
    await old.close();
    const { app, bus, Opened } = await deploy('wide', { from: 'now' }, old.namespace);
    await bus.publishAll([new Opened('open', 2), new Opened('early', 2)]);
    await settle(app);
    expect(steps).toEqual(['opened open', 'opened early', 'closed early']);
  });

  it("needs the class for another program's events, whose keys are only in their payloads", async () => {
    const { type, on } = movedType();
    const { get, namespace } = await startApp({ topics: { narrow: {}, unused: { partitions: 3 } } });
    const admin = get(BusAdmin);
    for (let pence = 1; pence <= 8; pence++) await xadd(`${namespace}:narrow`, type, { wallet: 'w', pence });
    const [lines, reasons] = [await linesOf(admin, 'narrow'), [] as string[]];
    await admin.importLines(lines, { topic: 'unused', onRejected: ({ message }) => void reasons.push(message) });
    expect(reasons).toEqual(Array(8).fill(expect.stringContaining('Pass --app')));
    on('unused');
    await admin.importLines(lines, { topic: 'unused' });
    const imported = (await linesOf(admin, 'unused')).map((line) => JSON.parse(line));
    expect(imported.map(({ key, version, data }) => [key, version, data.pence])).toEqual(
      lines.map((_, place) => ['w', place + 1, place + 1]),
    );
  });
});

it('lets a group follow a type to a topic that is still empty', async () => {
  const { on } = movedType();
  const [Old, New, ran] = [on('narrow'), on('wide'), [] as number[]];
  const billingOf = (Credited) => group('billing', {}, ({ pence }) => ran.push(pence), [Credited]);
  const { namespace, close } = await startApp({ providers: [billingOf(Old)] });
  await close();
  const { bus } = await startApp({ namespace, providers: [billingOf(New)] });
  await bus.publish(new New('w', 1));
  expect(await until('it has run', () => ran.length > 0 && ran)).toEqual([1]);
});

it('leaves no hole in a key whose lines have versions only in part, and imports it once they have none', async () => {
  const source = await startApp();
  await source.bus.publish(paid('A', 1));
  await xadd(`${source.namespace}:payments`, 'paid', paid('A', 2));
  await source.bus.publishAll(payments('A', 3, 4));
  await xadd(`${source.namespace}:payments`, 'paid', paid('A', 5));
  const lines = await linesOf(source.get(BusAdmin));
  async function imported(file: string[]) {
    const [admin, reasons] = [(await startApp()).get(BusAdmin), [] as string[]];
    await admin.importLines(file, { onRejected: ({ message }) => void reasons.push(message) });
    return { pence: (await linesOf(admin)).map((line) => JSON.parse(line).data.pence), reasons };
  }
  const { pence, reasons } = await imported(lines);
  expect([pence, reasons.length]).toEqual([[1, 2], 3]);
  expect(reasons[0]).toContain('Remove "version" from all its lines');
  const plain = lines.map((line) => JSON.stringify({ ...JSON.parse(line), version: undefined }));
  expect(await imported(plain)).toEqual({ pence: [1, 2, 3, 4, 5], reasons: [] });
});

it('keeps the business IDs of a ledger that moves to Postgres', async () => {
  const [{ pool }, ran] = [await freshDatabase(), [] as number[]];
  const billingOf = (ledger) => group('billing', { ledger }, ({ pence }) => ran.push(pence));
  const { bus, namespace, close } = await startApp({ providers: [billingOf({})] });
  await bus.publishAll(payments('A', 1, 1_500));
  await expectNothingLeft(namespace, 'billing');
  await close();
  const { get } = await startApp({ namespace, providers: [billingOf({ store: postgresLedger(pool) })] });
  for (const n of [1, 700, 1_500, 1_501]) await xadd(`${namespace}:payments`, 'paid', paid('A', n));
  await expectNothingLeft(namespace, 'billing');
  expect(ran.slice(1_500)).toEqual([1_501]);
  expect((await figuresOf(get(BusAdmin), 'billing')).duplicates).toBe(3);
  expect((await pool.query('SELECT FROM streambus_ledger')).rowCount).toBe(1_501);
});

describe("a projection's store", () => {
  const storeOf = async (kind) => (kind === 'postgres' ? postgresProjectionStore((await freshDatabase()).pool) : kind);

  it.each([
    ['redis', 'postgres'],
    ['postgres', 'redis'],
    ['redis', 'memory'],
  ])('does not change from %s to %s while the old copy is there', async (from, to) => {
    const { namespace } = await startProjecting([totals({ store: await storeOf(from) })]);
    await expect(startProjecting([totals({ store: await storeOf(to), version: 2 })], { namespace })).rejects.toThrow(
      `is stored in ${from}, but its class now says ${to}`,
    );
  });

  it('changes once that is removed, and a reader without the class is told', async () => {
    const { bus, namespace, close } = await startProjecting([totals()]);
    const reader = await startProjecting([], { namespace });
    const after = await bus.publishAll(payments('A', 1, 3));
    expect(await reader.read('totals', { after })).toEqual({ A: 6 });
    await close();
    await reader.admin.remove('totals');
    const moved = await startProjecting([totals({ store: await storeOf('postgres') })], { namespace });
    expect(await moved.read('totals', { after })).toEqual({ A: 6 });
    await expect(reader.read()).rejects.toThrow('is stored in postgres');
  });
});
