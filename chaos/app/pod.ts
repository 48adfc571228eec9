// Runs the groups and projections, until it is stopped or killed. It also makes transfers, until it gets a message.
import { setTimeout as work } from 'node:timers/promises';
import {
  ConsumerGroup,
  EventStore,
  Handle,
  type HandlerContext,
  OnBroadcast,
  StreamBus,
  type StreamBusError,
} from 'nestjs-streambus';
import { postgresLedger } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { pino } from 'pino';
import { historyWriter } from '../history.js';
import { boot, type Setting } from './boot.js';
import { Checkout, Partners } from './checkout.js';
import { readCustomers } from './customers.js';
import { Drawn, isWatched, Paid, PROJECTIONS, watcher } from './domain.js';
import { Noticed } from './errands.js';
import { shipping } from './flow.js';
import { BALANCES } from './money.js';
import { followFeed, loadWallets, observePayments } from './readers.js';
import { Transfers } from './transfers.js';

/** What a pod tells the runner. */
export interface Progress {
  handledAt: number;
  observedAt: number;
  /** By partition: when the newest payment that it has handled was recorded. */
  newest: number[];
  transfersEnded?: true;
}

const setting = JSON.parse(process.argv[2]!) as Setting;
const note = historyWriter(setting.history);
const options = { lease: '2s', retry: { attempts: 100, delay: '10ms', maxDelay: '100ms' } };
const progress: Progress = { handledAt: 0, observedAt: 0, newest: [] };
let changed = false;
if (setting.disposable)
  watcher.saw = (reader, { account, n }, id) => isWatched(account) && note({ what: 'saw', reader, account, n, id });

/** Some runs take a while, so that faults find work under way, and some fail. */
async function misbehave(signal: AbortSignal): Promise<void> {
  if (Math.random() < 0.01) await work(Math.random() * 200, undefined, { signal });
  if (Math.random() < 0.005) throw new Error('A planned failure');
}

@ConsumerGroup('audit', { ...options, priority: { weights: { wallets: 2 }, strict: true } })
class Audit {
  @Handle(Drawn)
  drawn({ wallet, n }: Drawn): void {
    note({ what: 'audited', wallet, n });
  }

  @Handle(Paid)
  async audit({ account, n }: Paid, { id, attempt, signal, partition, recordedAt }: HandlerContext): Promise<void> {
    note({ what: 'start', account, n, id, attempt });
    try {
      await misbehave(signal);
    } catch (error) {
      if (!signal.aborted) note({ what: 'fail', account, n });
      throw error;
    }
    note({ what: 'end', account, n });
    progress.handledAt = Date.now();
    progress.newest[partition] = Math.max(recordedAt.getTime(), progress.newest[partition] ?? 0);
    changed = true;
  }
}

@ConsumerGroup('billing', { ...options, concurrency: 8, ledger: { store: postgresLedger(pg.Pool) } })
class Billing {
  @Handle(Paid)
  async bill({ account, n }: Paid, { tx, signal, id }: HandlerContext<pg.PoolClient>): Promise<void> {
    watcher.saw?.('billing', { account, n }, id);
    await tx.query({ name: 'effect', text: 'INSERT INTO effects (account, n) VALUES ($1, $2)', values: [account, n] });
    await misbehave(signal);
  }
}

class Notices {
  @OnBroadcast(Noticed)
  hear({ notice }: Noticed): void {
    note({ what: 'heard', pid: process.pid, notice });
  }
}

function onLog(line: string): void {
  const { group, id, from } = JSON.parse(line) as { group?: string; id: string; from?: string };
  if (setting.disposable && !line.includes('A planned')) note({ what: 'logged', line: JSON.parse(line) });
  // A consumer's name ends in its process ID and a random part.
  if (group === 'audit' && from) note({ what: 'reclaimed', id, fromPid: Number(from.split('-').at(-2)) });
}

const { app } = await boot(
  setting,
  [
    Audit,
    ...(setting.billing ? [Billing] : []),
    shipping(note),
    ...(setting.disposable ? [Notices] : []),
    ...(setting.checkouts > 0 ? [Checkout, Partners] : []),
    ...Object.values(PROJECTIONS),
    ...Object.values(BALANCES),
  ],
  {
    shutdown: { drain: '50ms' },
    logger: pino({ level: 'warn' }, { write: onLog }),
  },
);
app.enableShutdownHooks();

function unlessClosed(error: StreamBusError): void {
  if (error.code !== 'CLOSED') throw error;
}

const ending = new AbortController();
process.once('message', () => ending.abort());
void new Transfers(app.get(EventStore), note).run(setting.turnMs, ending.signal).then(() => {
  progress.transfersEnded = changed = true;
}, unlessClosed);
if (setting.erasure) void readCustomers(app.get(EventStore), note);
if (setting.disposable) {
  void loadWallets(app.get(EventStore), note).catch(unlessClosed);
  void followFeed(app.get(StreamBus), note).catch(unlessClosed);
  observePayments(app.get(StreamBus), note, () => (progress.observedAt = Date.now()));
}
setInterval(() => {
  if (changed) process.send!(progress);
  changed = false;
}, 25);
