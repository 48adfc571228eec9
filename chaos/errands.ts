import { setTimeout as pause } from 'node:timers/promises';
import type { INestApplicationContext } from '@nestjs/common';
import { BusAdmin, StreamBus } from 'nestjs-streambus';
import type pg from 'pg';
import { until } from '../test/support/until.js';
import { Noticed, Posted, Reminded, TICK_MS, Ticked } from './app/errands.js';
import { insist, unlessOutage } from './app/insist.js';
import type { Note } from './history.js';

const PAUSE_MS = 250;
const LONGEST_DELAY_MS = 3_000;
const WORK_LEFT = `SELECT (SELECT count(*) FROM streambus_outbox) AS outbox,
  (SELECT count(*) FROM streambus_schedules WHERE record LIKE '%reminded%') AS schedules,
  NOT EXISTS (SELECT FROM streambus_events WHERE topic = 'ticks' AND occurred_at > $1) AS ticks`;

/** Each is tried once, since a repeat would be another schedule. One in five is cancelled, sometimes too late. */
async function remind(bus: StreamBus, note: (note: Note) => void, reminder: number): Promise<void> {
  const delay = Math.ceil(Math.random() * LONGEST_DELAY_MS);
  const receipt = await unlessOutage(() => bus.schedule(new Reminded(reminder), { delay: `${delay}ms` }));
  if (!receipt) return;
  note({ what: 'scheduled', reminder });
  if (reminder % 5 > 0) return;
  await pause(Math.random() * delay * 1.2);
  const cancelled = await unlessOutage(() => bus.cancel(receipt.scheduleId));
  if (cancelled !== false) note({ what: cancelled ? 'cancelled' : 'perhaps cancelled', reminder });
}

/** The row in `letters` says whether the transaction has committed. One in ten is rolled back. */
async function post(bus: StreamBus, pool: pg.Pool, letter: number): Promise<void> {
  const tx = await pool.connect();
  const ignore = () => {};
  tx.on('error', ignore);
  try {
    await tx.query('BEGIN');
    await tx.query('INSERT INTO letters VALUES ($1)', [letter]);
    await bus.publish(new Posted(letter), { tx });
    await tx.query(letter % 10 === 0 ? 'ROLLBACK' : 'COMMIT');
    tx.off('error', ignore).release();
  } catch {
    tx.release(true);
  }
}

/** Imports a key's first two events, and then a file with those and a third. */
async function importHistory(admin: BusAdmin, n: number): Promise<void> {
  const lines = [1, 2, 3].map((version) =>
    JSON.stringify({ topic: 'histories', type: 'noted', key: `h${n}`, version, data: { line: version } }),
  );
  for (const file of [lines.slice(0, 2), lines]) await insist(() => admin.importLines(file));
}

/** Keeps up schedules, a recurring event, the outbox, imports and broadcasts. The function that it gives ends them, and waits for their events. */
export async function runErrands(app: INestApplicationContext, pool: pg.Pool, note: (note: Note) => void) {
  const bus = app.get(StreamBus);
  await pool.query('CREATE TABLE letters (letter int)');
  await insist(() => bus.repeat('tick', new Ticked(), { every: `${TICK_MS}ms`, missed: 'all' }));
  const ending = new AbortController();
  const reminders: Promise<void>[] = [];
  const failed = (call: string) => (error: unknown) => note({ what: 'failed', call, error: String(error) });
  async function keepUp(errand: (n: number) => unknown): Promise<void> {
    for (let n = 1; !ending.signal.aborted; n++) await Promise.all([errand(n), pause(PAUSE_MS)]);
  }
  const loops = [
    keepUp((n) => reminders.push(remind(bus, note, n).catch(failed('a schedule')))),
    keepUp((n) => n % 8 === 1 && importHistory(app.get(BusAdmin), n).catch(failed('an import'))),
    keepUp((n) => void unlessOutage(() => bus.broadcast(new Noticed(n))).catch(failed('a broadcast'))),
    // It fails only if Postgres is away.
    keepUp((n) => post(bus, pool, n).catch(() => {})),
  ];

  return async function finish(): Promise<void> {
    ending.abort();
    await Promise.all([...loops, ...reminders]);
    const since = new Date();
    async function done(): Promise<boolean> {
      const [left] = (await pool.query(WORK_LEFT, [since])).rows;
      if (Object.values(left).some(Number)) throw new Error(JSON.stringify(left));
      return true;
    }
    await until('the schedules and the outbox are published', done, { timeoutMs: 90_000 });
  };
}
