import { Inject } from '@nestjs/common';
import {
  type BatchContext,
  type BatchItem,
  BusAdmin,
  ConsumerGroup,
  type DeadLetter,
  HandleBatch,
  OnDeadLetter,
  PermanentError,
} from 'nestjs-streambus';
import { postgresLedger } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { BATCH_LIMIT, type Note } from '../history.js';
import { Paid, watcher } from './domain.js';

/** Its partner is down for one second in every fifteen, and two events die until they have been announced. */
export function shipping(note: (note: Note) => void) {
  @ConsumerGroup('shipping', {
    lease: '2s',
    concurrency: 2,
    retry: { attempts: 100, delay: '10ms', maxDelay: '100ms' },
    ledger: { store: postgresLedger(pg.Pool) },
    rateLimit: BATCH_LIMIT,
    breaker: { failures: 3, probeEvery: '200ms' },
  })
  class Shipping {
    constructor(
      @Inject(pg.Pool) private readonly pool: pg.Pool,
      @Inject(BusAdmin) private readonly admin: BusAdmin,
    ) {}

    @HandleBatch(Paid, { size: 500, wait: '50ms' })
    async ship(items: BatchItem<Paid>[], { tx }: BatchContext<pg.PoolClient>): Promise<void> {
      note({ what: 'batch', at: Date.now() });
      for (const { event, ctx } of items) watcher.saw?.('shipping', event, ctx.id);
      if (Math.floor(Date.now() / 1_000) % 15 === 0) throw new Error('A planned outage');
      const events = items.map(({ event }) => event);
      for (const { account } of events.filter(({ account: name, n }) => n === 7 && name.endsWith('.0')))
        if (!(await tx.query('SELECT FROM announced WHERE account = $1', [account])).rowCount)
          throw new PermanentError('A planned death');
      await tx.query('INSERT INTO shipped (account, n) SELECT * FROM unnest($1::text[], $2::int[])', [
        events.map(({ account }) => account),
        events.map(({ n }) => n),
      ]);
    }

    /** Nothing else redrives, so a letter that is not announced leaves its key stuck. */
    @OnDeadLetter()
    async redrive({ key, ref }: DeadLetter): Promise<void> {
      await this.pool.query('INSERT INTO announced VALUES ($1)', [key]);
      await this.admin.redrive('shipping', [ref]);
    }
  }
  return Shipping;
}
