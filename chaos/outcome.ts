import { BusAdmin, Projections } from 'nestjs-streambus';
import { ask } from '../test/support/replication.js';
import { PROJECTIONS, streamsOf } from './app/domain.js';
import { TICK_MS } from './app/errands.js';
import { BALANCES } from './app/money.js';
import { readBalances } from './balances.js';
import type { Outcome } from './check/check.js';
import type { World } from './world.js';

type Stored = Record<'id' | 'data' | 'key' | 'version', string> & { type?: string; occurred_at?: Date };

const ARCHIVED = `SELECT id_ms || '-' || id_seq AS id, type, data, key, version, occurred_at FROM streambus_events WHERE topic = $1 ORDER BY id_ms, id_seq`;

/** Reads the stores after a run. Streams and gates are read with plain commands, not through the library under test. */
export async function readOutcome({
  app,
  pool,
  servers,
  orders,
  setting: { archive, billing, checkouts, disposable, partitions, replicas },
}: World): Promise<Outcome> {
  const streams = (topic: string) => streamsOf(topic, topic === 'payments' ? partitions : 1);

  async function* inRedis(topic: string): AsyncGenerator<Stored> {
    for (const stream of streams(topic)) {
      const primary = await servers.primaryOf(stream);
      for (let from = '-'; ;) {
        const page: [string, string[]][] = await ask(primary, 'xrange', stream, from, '+', 'COUNT', 5_000);
        if (page.length === 0) break;
        for (const [id, [, type, , data, , key, , version]] of page)
          yield { id, type, data: data!, key: key!, version: version! };
        from = `(${page.at(-1)![0]}`;
      }
    }
  }

  const inArchive = async (topic: string) => (await pool.query<Stored>(ARCHIVED, [topic])).rows;

  async function* entries(topic: string) {
    const recent: Stored[] = [];
    for await (const entry of inRedis(topic)) recent.push(entry);
    // Second, so that it has whatever was trimmed meanwhile.
    const archived = archive ? await inArchive(topic) : [];
    // Two partitions can give the same ID, but not to one key.
    const copied = new Set(archived.map(({ id, key }) => `${id} ${key}`));
    const onlyInRedis = recent.filter((entry) => !copied.has(`${entry.id} ${entry.key}`));
    if (archive) outcome.uncommitted.push(...onlyInRedis.map(({ id }) => `${topic} ${id}`));
    for (const { id, type, data, key, version } of [...archived, ...onlyInRedis]) {
      (outcome.versions[`${topic} ${key}`] ??= []).push(Number(version));
      yield { id, type, ...JSON.parse(data), version: Number(version) };
    }
  }

  const outcome: Outcome = {
    stored: {},
    ids: {},
    uncommitted: [],
    versions: {},
    totals: {},
    wallets: {},
    transfers: [],
    balances: {},
    readsUnconfirmed: replicas > 0 && !archive,
    groups: {},
  };
  for await (const { account, n, id } of entries('payments')) {
    (outcome.stored[account] ??= []).push(n);
    (outcome.ids[account] ??= [])[n - 1] ??= id;
  }
  for await (const { wallet, command, n } of entries('wallets')) (outcome.wallets[wallet] ??= []).push({ command, n });
  for await (const entry of entries('transfers')) outcome.transfers.push(entry);
  for (const name of Object.keys(BALANCES)) outcome.balances[name] = await readBalances(app, name);
  const effectsIn = async (table: string): Promise<Record<string, number[]>> => {
    const { rows } = await pool.query(
      `SELECT account, array_agg(n ORDER BY place) AS ns FROM ${table} GROUP BY account`,
    );
    return Object.fromEntries(rows.map(({ account, ns }) => [account, ns]));
  };
  if (billing) outcome.effects = await effectsIn('effects');
  outcome.shipped = await effectsIn('shipped');
  for (const name of Object.keys(PROJECTIONS)) {
    const [view, totals] = [app.get(Projections).view<number>(name), (outcome.totals[name] ??= {})];
    let cursor: string | undefined;
    do {
      const page = await view.list({ limit: 1_000, cursor });
      for (const { id, value } of page.items) totals[id] = value;
      cursor = page.cursor;
    } while (cursor);
  }
  if (checkouts > 0) {
    const decisions = Object.fromEntries(
      Array.from({ length: Math.max(checkouts, orders()) }, (_, n) => [`order ${n}`, [] as string[]]),
    );
    for await (const { order, type } of entries('decisions')) (decisions[order] ??= []).push(type);
    outcome.decisions = decisions;
    outcome.storedAt = {};
    for (const topic of ['charges', 'orders'])
      for await (const { order, type, id } of entries(topic))
        outcome.storedAt[`${type} ${order}`] ??= Number.parseInt(id);
  }
  if (disposable) {
    const payloads = async (topic: string) => (await inArchive(topic)).map(({ data }) => JSON.parse(data));
    const imports: Record<string, number[]> = {};
    for (const { key, data } of await inArchive('histories')) (imports[key] ??= []).push(JSON.parse(data).line);
    outcome.errands = {
      imports,
      reminders: (await payloads('reminders')).map(({ reminder }) => reminder),
      ticks: { dueAt: (await inArchive('ticks')).map((tick) => tick.occurred_at!.getTime()), everyMs: TICK_MS },
      letters: {
        committed: (await pool.query('SELECT letter FROM letters ORDER BY letter')).rows.map(({ letter }) => letter),
        published: (await payloads('letters')).map(({ letter }) => letter),
      },
    };
  }
  for (const { name, topic, lag, pending, waiting, dead, succeeded, duplicates } of (await app.get(BusAdmin).status())
    .groups) {
    if (topic !== 'payments') continue;
    let gates = 0;
    for (const stream of streams(topic))
      gates += await ask(await servers.primaryOf(stream), 'hlen', `chaos:{${stream}}:gates:${name}`);
    outcome.groups[name] = { settled: succeeded + duplicates, left: { lag, pending, waiting, dead, gates } };
  }
  return outcome;
}
