// The application that wrote the fixtures of format 1, and that opens them. Format 2 builds on it.
// What it stores must not change.
import { Aggregate, Apply, EventType, Projection, type ProjectionContext } from 'nestjs-streambus';
import { postgresLedger, postgresProjectionStore } from 'nestjs-streambus/postgres';
import type pg from 'pg';
import { group } from '../support/groups.js';

export const NAMESPACE = 'fixture';

export const topics = {
  payments: { dedup: '36500d' },
  clicks: { partitions: 2, retention: { maxLength: 1 } },
};

/** Its `id` is its account and a number, such as "held 2". */
export abstract class Movement {
  readonly account: string;

  constructor(
    readonly id: string,
    readonly pence = 1,
  ) {
    this.account = id.split(' ')[0]!;
  }
}

@EventType('paid', { topic: 'payments', key: 'account', businessId: 'id' })
export class Paid extends Movement {}

@EventType('charged', { topic: 'payments', key: 'account', businessId: 'id' })
export class Charged extends Movement {}

@EventType('clicked', { topic: 'clicks', key: 'page' })
export class Clicked {
  constructor(readonly page: string) {}
}

@Aggregate({ topic: 'payments', snapshotEvery: 2 })
export class Account {
  pence = 0;

  @Apply(Paid) paid({ pence }: Paid) {
    this.pence += pence;
  }
}

@Projection('totals', { commutative: true })
export class Totals {
  @Apply(Paid)
  async paid({ account, pence }: Paid, { view }: ProjectionContext) {
    view.set(account, ((await view.get<number>(account)) ?? 0) + pence);
  }
}

@Projection('copy')
export class Copy extends Totals {}

export function groupOf(name: string, handler: Parameters<typeof group>[2], events = [Paid, Charged]) {
  const retry = { delay: '4s', maxDelay: '4s' };
  return group(name, { from: 'start', lease: '2s', ledger: { ttl: 'forever' }, retry }, handler, events);
}

export function inPostgres(name: string, pool: pg.Pool) {
  @Projection(name, { store: postgresProjectionStore(pool) })
  class InPostgres extends Totals {}
  return InPostgres;
}

export function ledgered(pool: pg.Pool, handler: Parameters<typeof group>[2]) {
  return group('billing', { from: 'start', ledger: { ttl: 'forever', store: postgresLedger(pool) } }, handler, [Paid]);
}
