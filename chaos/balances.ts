import { setTimeout as pause } from 'node:timers/promises';
import type { INestApplicationContext } from '@nestjs/common';
import { EventStore, Projections, type ReplayResult, StreamBusError } from 'nestjs-streambus';
import { until } from '../test/support/until.js';
import { isOutage } from './app/insist.js';
import { BALANCES, Funds, type Moved } from './app/money.js';
import { WALLETS } from './app/transfers.js';
import type { Balance, Note } from './history.js';

/** Batches of 15 events, which would end inside an append, and time for reads between them. */
const RATE = 150;

/** All documents, from one call that goes through the index. */
export async function readBalances(app: INestApplicationContext, name: string): Promise<Record<string, Balance>> {
  const { items } = await app
    .get(Projections)
    .view<Balance>(name)
    .query({ orderBy: { pence: 'desc' } });
  return Object.fromEntries(items.map(({ id, value }) => [id, value]));
}

/** The IDs of a wallet's latest events. A debit is the first entry of its append, and a credit the last. */
async function latestMoves(store: EventStore): Promise<{ debits: string[]; credits: string[] }> {
  const wallet = WALLETS[Math.floor(Math.random() * WALLETS.length)]!;
  const fromVersion = Math.max(1, (await store.load(Funds, wallet)).version - 20);
  const moves = { debits: [] as string[], credits: [] as string[] };
  for await (const { id, event } of store.read('transfers', wallet, { fromVersion }))
    moves[(event as Moved).pence < 0 ? 'debits' : 'credits'].push(id);
  return moves;
}

/** Reads, rebuilds and replays the balances again and again. The function that it gives ends that, and fills the last gaps. */
export function watchBalances(app: INestApplicationContext, note: (note: Note) => void, transfersEachSecond: number) {
  // About one read for each transfer, and a round of jobs for every ten.
  const [readPauseMs, jobPauseMs] = [800 / transfersEachSecond, 10_000 / transfersEachSecond];
  const projections = app.get(Projections);
  const ending = new AbortController();

  async function job(projection: string, kind: 'rebuild' | 'replay', run: () => Promise<ReplayResult>) {
    note({ what: 'job started', projection, kind });
    let applied: number | undefined;
    try {
      ({ applied } = await run());
    } finally {
      note({ what: 'job ended', projection, kind, applied });
    }
  }

  /** A rebuild from a late point leaves a gap for two replays. Each bound, as given, would cut an append in half. */
  async function refill(name: string): Promise<void> {
    const { debits, credits } = await latestMoves(app.get(EventStore));
    if (credits.length < 2 || debits.length === 0) return;
    const [from, to] = [credits[0]!, debits.at(-1)!];
    await job(name, 'rebuild', () => projections.rebuild(name, { from: credits.at(-1)!, rate: RATE }));
    if (from < to) await job(name, 'replay', () => projections.replay(name, { from, to, rate: RATE }));
    await job(name, 'replay', () => projections.replay(name));
    await pause(jobPauseMs);
    if (Math.random() < 0.3) await job(name, 'rebuild', () => projections.rebuild(name));
  }

  async function read(projection: string): Promise<void> {
    note({ what: 'listed', projection, balances: await readBalances(app, projection) });
  }

  async function keepUp(call: string, pauseMs: number, act: () => Promise<void>, mayFail = isOutage): Promise<void> {
    for (; !ending.signal.aborted; await pause(pauseMs))
      await act().catch((error: unknown) => mayFail(error) || note({ what: 'failed', call, error: String(error) }));
  }

  // Redis can lose the record of a job, and a job gives up after four tries on a database that is down.
  const isLost = (error: unknown) =>
    isOutage(error) ||
    (error instanceof StreamBusError && (error.code === 'NOT_FOUND' || /^The \w+ failed: /.test(error.message)));
  const loops = Object.keys(BALANCES).flatMap((name) => [
    keepUp(`a read of ${name}`, readPauseMs, () => read(name)),
    keepUp(`a job of ${name}`, jobPauseMs, () => refill(name), isLost),
  ]);

  return async function finish(): Promise<void> {
    ending.abort();
    await until('the jobs end', () => Promise.all(loops), { timeoutMs: 90_000 });
    for (const name of Object.keys(BALANCES))
      await until(`${name} has no gap`, () => projections.replay(name), { timeoutMs: 90_000 });
  };
}
