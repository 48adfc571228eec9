// Runs the groups and projections, until it is stopped or killed.
import { setTimeout as work } from 'node:timers/promises';
import { ConsumerGroup, EventStore, Handle, type HandlerContext } from 'nestjs-streambus';
import { postgresLedger } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { pino } from 'pino';
import { historyWriter } from '../history.js';
import { boot, type Setting } from './boot.js';
import { Checkout, Partners } from './checkout.js';
import { readCustomers } from './customers.js';
import { Paid, PROJECTIONS } from './domain.js';
import { shipping } from './flow.js';

const setting = JSON.parse(process.argv[2]!) as Setting;
const note = historyWriter(setting.history);
const options = { lease: '2s', retry: { attempts: 100, delay: '10ms', maxDelay: '100ms' } };
let handled = false;

/** Some runs take a while, so that faults find work under way, and some fail. */
async function misbehave(signal: AbortSignal): Promise<void> {
  if (Math.random() < 0.01) await work(Math.random() * 200, undefined, { signal });
  if (Math.random() < 0.005) throw new Error('A planned failure');
}

@ConsumerGroup('audit', options)
class Audit {
  @Handle(Paid)
  async audit({ account, n }: Paid, { id, attempt, signal }: HandlerContext): Promise<void> {
    note({ what: 'start', account, n, id, attempt });
    try {
      await misbehave(signal);
    } catch (error) {
      if (!signal.aborted) note({ what: 'fail', account, n });
      throw error;
    }
    note({ what: 'end', account, n });
    handled = true;
  }
}

@ConsumerGroup('billing', { ...options, concurrency: 8, ledger: { store: postgresLedger(pg.Pool) } })
class Billing {
  @Handle(Paid)
  async bill({ account, n }: Paid, { tx, signal }: HandlerContext<pg.PoolClient>): Promise<void> {
    await tx.query({ name: 'effect', text: 'INSERT INTO effects (account, n) VALUES ($1, $2)', values: [account, n] });
    await misbehave(signal);
  }
}

function onLog(line: string): void {
  const { group, id, from } = JSON.parse(line) as { group?: string; id: string; from?: string };
  // A consumer's name ends in its process ID and a random part.
  if (group === 'audit' && from) note({ what: 'reclaimed', id, fromPid: Number(from.split('-').at(-2)) });
}

const { app } = await boot(
  setting,
  [
    Audit,
    ...(setting.billing ? [Billing] : []),
    shipping(note),
    ...(setting.checkouts > 0 ? [Checkout, Partners] : []),
    ...Object.values(PROJECTIONS),
  ],
  {
    shutdown: { drain: '50ms' },
    logger: pino({ level: 'warn' }, { write: onLog }),
  },
);
app.enableShutdownHooks();
if (setting.erasure) void readCustomers(app.get(EventStore), note);
setInterval(() => {
  if (handled) process.send!({ handledAt: Date.now() });
  handled = false;
}, 25);
