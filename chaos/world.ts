import { BusAdmin, Projections, type Receipt } from 'nestjs-streambus';
import { launchPostgres } from '../scripts/lib/postgres.mjs';

import { startProxy } from '../test/support/proxy.js';
import { ask } from '../test/support/replication.js';

import { until } from '../test/support/until.js';
import { boot } from './app/boot.js';
import { PROJECTIONS, streamsOf } from './app/domain.js';
import { eraseSubjects } from './erasures.js';
import { historyWriter } from './history.js';
import { placeOrders } from './orders.js';
import { Member } from './member.js';
import { TOPOLOGIES } from './servers.js';

const PUBLISHERS = 2;
const ACCOUNTS_EACH = 100;
const STALLED = { timeoutMs: 90_000 };

export type World = Awaited<ReturnType<typeof startWorld>>;
type Published = { round: number; sentAt: number; receipts: Receipt[] };

export interface WorldOptions {
  history: string;
  pods: number;
  /** Events a second in all. */
  rate: number;
  topology: keyof typeof TOPOLOGIES;
  billing: boolean;
  erasure?: boolean;
  archive?: boolean;
  checkouts?: number;
}

/** Redis, Postgres, pods and publishers. */
export async function startWorld(options: WorldOptions) {
  const { history, pods: podCount, rate, billing, archive = false, erasure = false, checkouts = 0 } = options;
  const servers = await TOPOLOGIES[options.topology]();
  const postgres = await launchPostgres();
  const { replicas, partitions } = servers;
  const setting = {
    redis: servers.redis(({ host, port }) => ({ host, port })),
    database: postgres.url,
    history,
    replicas,
    partitions,
    archive,
    erasure,
    billing,
    checkouts,
  };

  async function member<Message>(program: string, n: number, own: (last?: Message) => object = () => ({})) {
    const links = await Promise.all(servers.nodes.map(startProxy));
    const redis = servers.redis((node) => {
      const { host, port } = links[servers.nodes.indexOf(node)]!;
      return { host, port };
    });
    return new Member<Message>(`${program} ${n}`, program, links, (last) => ({ ...setting, redis, ...own(last) }));
  }

  const pods = await Promise.all(Array.from({ length: podCount }, (_, n) => member<{ handledAt: number }>('pod', n)));
  const publishers = await Promise.all(
    Array.from({ length: PUBLISHERS }, (_, n) =>
      member<Published>('publisher', n, (last) => ({
        accounts: Array.from({ length: ACCOUNTS_EACH }, (__, account) => `${n}.${account}`),
        round: (last?.round ?? 0) + 1,
        roundMs: (1_000 * PUBLISHERS * ACCOUNTS_EACH) / rate,
      })),
    ),
  );
  const { app, pool } = await boot(setting, Object.values(PROJECTIONS), { consume: false });
  for (const table of ['effects', 'shipped'])
    await pool.query(`CREATE TABLE ${table} (place bigserial, account text, n int)`);
  await pool.query('CREATE TABLE announced (account text)');
  const note = historyWriter(history);
  const members = [...pods, ...publishers];
  for (const each of publishers) each.start();
  if (archive) {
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
  let ordered = false;
  // A failure shows as a run that does not end.
  void placeOrders(app, checkouts, ending.signal).then(() => (ordered = true), console.error);

  if (erasure) void eraseSubjects(app, note, ending.signal).catch(console.error);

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
    ordered: () => ordered,
    confirmed: () => publishers.reduce((sum, { last }) => sum + (last?.round ?? 0) * ACCOUNTS_EACH, 0),

    /** Until every process has worked since now, and no group or projection has anything older left to do. */
    async recovered(): Promise<void> {
      const since = Date.now();
      for (const publisher of publishers) await publisher.reports('publishes', ({ sentAt }) => sentAt > since);
      for (const pod of pods) await pod.reports('handles an event', ({ handledAt }) => handledAt > since);
      await everyGroup('the groups catch up', (oldestAgeMs) => oldestAgeMs < Date.now() - since);
      await projected();
    },

    /** Ends the publishers, and lets the pods finish. What they leave undone is for the checker to find. */
    async finish(): Promise<void> {
      for (const { child } of publishers) child.send('end');
      await until('the publishers end', () => publishers.every(({ child }) => child.exit), STALLED);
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
