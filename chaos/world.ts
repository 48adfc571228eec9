import { BusAdmin, Projections, type Receipt } from 'nestjs-streambus';
import { launchPostgres } from '../scripts/lib/postgres.mjs';

import { startProxy } from '../test/support/proxy.js';
import { ask } from '../test/support/replication.js';

import { until } from '../test/support/until.js';
import { boot } from './app/boot.js';
import { PROJECTIONS, streamsOf } from './app/domain.js';
import { BALANCES } from './app/money.js';
import type { Progress } from './app/pod.js';
import { CALLERS_EACH } from './app/transfers.js';
import { watchBalances } from './balances.js';
import { runErrands } from './errands.js';
import { eraseSubjects } from './erasures.js';
import { historyWriter } from './history.js';
import { placeOrders } from './orders.js';
import { Losses } from './losses.js';
import { Member } from './member.js';
import { TOPOLOGIES } from './servers.js';

const PUBLISHERS = 2;
const ORDERS_AT_ONCE = 10;
const STALLED = { timeoutMs: 90_000 };

export type World = Awaited<ReturnType<typeof startWorld>>;
type Published = { round: number; sentAt: number; receipts: Receipt[] };

export interface WorldOptions {
  history: string;
  pods: number;
  /** Events a second in all. */
  rate: number;
  /** Requests a second in all. */
  transfers: number;
  topology: keyof typeof TOPOLOGIES;
  billing: boolean;
  erasure?: boolean;
  archive?: boolean;
  checkouts?: number;
  losses?: number;
}

/** Redis, Postgres, pods and publishers. */
export async function startWorld(options: WorldOptions) {
  const { history, pods: podCount, rate, billing, erasure = false, checkouts = 0 } = options;
  const disposable = options.losses !== undefined;
  const archive = disposable || Boolean(options.archive);
  // Smaller rounds come more often, so that each loss finds one under way even at a low rate. Larger ones cost less.
  const accountsEach = rate > 1_000 ? Math.round(rate / 8) : disposable && rate < 500 ? 10 : 100;
  const servers = await TOPOLOGIES[options.topology]();
  const postgres = await launchPostgres();
  const { partitions } = servers;
  const setting = {
    redis: servers.redis(({ host, port }) => ({ host, port })),
    database: postgres.url,
    history,
    replicas: disposable ? 0 : servers.replicas,
    disposable,
    partitions,
    archive,
    erasure,
    billing,
    checkouts,
    turnMs: Math.ceil((1_000 * CALLERS_EACH * (PUBLISHERS + podCount)) / options.transfers),
  };

  async function member<Message>(program: string, n: number, own: (last?: Message) => object = () => ({})) {
    const links = await Promise.all(servers.nodes.map(startProxy));
    const redis = servers.redis((node) => {
      const { host, port } = links[servers.nodes.indexOf(node)]!;
      return { host, port };
    });
    return new Member<Message>(`${program} ${n}`, program, links, (last) => ({ ...setting, redis, ...own(last) }));
  }

  const pods = await Promise.all(Array.from({ length: podCount }, (_, n) => member<Progress>('pod', n)));
  const publishers = await Promise.all(
    Array.from({ length: PUBLISHERS }, (_, n) =>
      member<Published>('publisher', n, (last) => ({
        accounts: Array.from({ length: accountsEach }, (__, account) => `${n}.${account}`),
        round: (last?.round ?? 0) + 1,
        roundMs: (1_000 * PUBLISHERS * accountsEach) / rate,
      })),
    ),
  );
  const { app, pool } = await boot(setting, Object.values({ ...PROJECTIONS, ...BALANCES }), { consume: false });
  for (const table of ['effects', 'shipped'])
    await pool.query(`CREATE TABLE ${table} (place bigserial, account text, n int)`);
  await pool.query('CREATE TABLE announced (account text)');
  const note = historyWriter(history);
  const members = [...pods, ...publishers];
  for (const each of publishers) each.start();
  if (archive && !disposable) {
    // The groups and projections begin in the archive, and a pod dies there.
    const stream = streamsOf('payments', partitions)[0]!;
    const trimmed = async () =>
      Number(await ask(await servers.primaryOf(stream), 'hget', `chaos:{${stream}}:meta`, 'trimmed'));
    await until('history has left Redis', async () => (await trimmed()) >= (5 * rate) / partitions, STALLED);
    note({ what: 'violence' });
    pods[0]!.start();
    await pods[0]!.reports('handles an event', Boolean);
    await pods[0]!.child.kill();
  }
  for (const each of pods) each.start();

  const ending = new AbortController();
  const failed = (call: string) => (error: unknown) => note({ what: 'failed', call, error: String(error) });
  const orders = { placed: 0, failed: false, goOn: disposable && checkouts > 0 };
  // Among losses they trickle for as long as the run lasts, so that each loss finds open sagas.
  const ordering = placeOrders(app, disposable ? 400 : 100, (placed) => {
    orders.placed = placed;
    if (ending.signal.aborted) return 0;
    return orders.goOn ? 1 : Math.min(ORDERS_AT_ONCE, checkouts - placed);
  }).catch((error: unknown) => {
    orders.failed = true;
    failed('an order')(error);
  });

  if (erasure) void eraseSubjects(app, note, ending.signal).catch(failed('an erasure'));
  const finishErrands = disposable ? await runErrands(app, pool, note) : undefined;
  const finishBalances = watchBalances(app, note, options.transfers);

  async function checkedOut(): Promise<boolean> {
    const { sagas, groups } = await app.get(BusAdmin).status();
    const busy = groups.filter(({ topic, oldestAgeMs }) => topic !== 'payments' && oldestAgeMs > 0);
    if (sagas?.[0]?.open || busy.length > 0) throw new Error(JSON.stringify({ sagas, busy }));
    return true;
  }

  const everyGroup = (what: string, holds: (oldestAgeMs: number) => boolean) =>
    until(
      what,
      async () => {
        const groups = (await app.get(BusAdmin).status()).groups.filter(({ topic }) => topic === 'payments');
        return groups.length === 2 + Number(billing) && groups.every(({ oldestAgeMs }) => holds(oldestAgeMs));
      },
      STALLED,
    );

  async function projected(): Promise<void> {
    const after = publishers.flatMap(({ last }) => last!.receipts);
    for (const name of Object.keys(PROJECTIONS))
      await until(`${name} catches up`, () => app.get(Projections).view(name).list({ after, limit: 1 }), STALLED);
  }

  return {
    servers,
    pods,
    publishers,
    app,
    pool,
    postgres,
    setting,
    note,
    losses: disposable ? new Losses(servers) : undefined,
    orders: () => orders.placed,
    ordered: () => orders.placed >= checkouts || orders.failed,
    confirmed: () => publishers.reduce((sum, { last }) => sum + (last?.round ?? 0) * accountsEach, 0),

    /** Until each publisher has had a receipt since now, and in each partition a payment of since then has been handled. */
    async working(): Promise<void> {
      const since = Date.now();
      for (const publisher of publishers) await publisher.reports('publishes', ({ sentAt }) => sentAt > since);
      for (let partition = 0; partition < partitions; partition++) {
        const handled = () => pods.some(({ last }) => (last?.newest[partition] ?? 0) > since);
        await until(`a new payment of partition ${partition} is handled`, handled, STALLED);
      }
    },

    /** Until every process has worked since now, and no group or projection has anything older left to do. */
    async recovered(): Promise<void> {
      const since = Date.now();
      for (const publisher of publishers) await publisher.reports('publishes', ({ sentAt }) => sentAt > since);
      for (const pod of pods) await pod.reports('handles an event', ({ handledAt }) => handledAt > since);
      if (disposable) for (const pod of pods) await pod.reports('observes', ({ observedAt }) => observedAt > since);
      await everyGroup('the groups catch up', (oldestAgeMs) => oldestAgeMs < Date.now() - since);
      await projected();
    },

    /** Ends the publishers, and lets the pods finish. What they leave undone is for the checker to find. */
    async finish(): Promise<void> {
      orders.goOn = false;
      await Promise.all([ordering, finishErrands?.()]);
      for (const { child } of members) child.send('end');
      await until('the publishers end', () => publishers.every(({ child }) => child.exit), STALLED);
      for (const pod of pods) await pod.reports('ends its transfers', ({ transfersEnded }) => Boolean(transfersEnded));
      await finishBalances();
      await everyGroup('the groups finish', (oldestAgeMs) => oldestAgeMs === 0);
      // Twice, since the groups are read one by one while work passes between them.
      await until('the checkouts end', async () => (await checkedOut()) && checkedOut(), STALLED);
      await projected();
    },

    async stop(): Promise<void> {
      ending.abort();
      await Promise.all([app.close(), ...members.map(({ child }) => child.kill())]);
      await Promise.all([pool.end(), ...members.flatMap(({ links }) => links.map((link) => link.stop()))]);
      await Promise.all([...(servers.sentinels ?? []), ...servers.nodes, postgres].map((server) => server.stop()));
    },
  };
}
