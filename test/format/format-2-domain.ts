// The application that wrote format-2.json, and that opens it. What it stores must not change.
import { Inject } from '@nestjs/common';
import { Allow } from 'class-validator';
import {
  Aggregate,
  Apply,
  type ConsumerGroupOptions,
  DurableSaga,
  type EventClass,
  EventType,
  type HandlerContext,
  On,
  OnDeadLetter,
  OnDeadline,
  PermanentError,
  Personal,
  Projection,
  type ProjectionContext,
  type SagaContext,
  StartOn,
  type DeadLetter,
} from 'nestjs-streambus';
import {
  postgresArchive,
  postgresKeyStore,
  postgresLedger,
  postgresOutbox,
  postgresProjectionStore,
} from 'nestjs-streambus/postgres';
import type pg from 'pg';
import { group } from '../support/groups.js';
import { Charged, Clicked, Copy, inPostgres, Movement, NAMESPACE, Paid, topics, Totals } from './domain.js';

/** A second namespace, whose keys of personal data are in Redis. */
export const SECOND_NAMESPACE = 'second';
export const ADOPTED_STREAM = 'legacy:imports';

/** A wait that has not ended when the image is taken, and has when it is opened. */
export const SOON = '30s';
/** A wait that has not ended when the image is opened either. */
export const CENTURY = '36500d';

export function optionsOf(redis: string, pool: pg.Pool) {
  return {
    redis,
    namespace: NAMESPACE,
    archive: postgresArchive(pool),
    outbox: postgresOutbox(pool),
    personalData: { keys: postgresKeyStore(pool) },
    topics: {
      ...topics,
      wallets: { archive: true, partitions: 2, retention: { maxLength: 1 }, dedup: CENTURY },
      customers: { archive: true, retention: { maxLength: 1 } },
      'saga.checkout': { archive: true },
      imports: { stream: ADOPTED_STREAM, defaultType: 'imported', keyField: 'account' },
    },
  };
}

export function secondOptionsOf(redis: string) {
  return { redis, namespace: SECOND_NAMESPACE, personalData: { keys: 'redis' as const } };
}

@EventType('moved', { topic: 'wallets', key: 'account', businessId: 'id' })
export class Moved extends Movement {}

@EventType('packed', { topic: 'parcels', key: 'account', businessId: 'id', onChanged: 'ignore' })
export class Packed extends Movement {}

@EventType('imported', { topic: 'imports', key: 'account' })
export class Imported extends Movement {}

@EventType('ticked', { topic: 'ticks' })
export class Ticked {}

@EventType('registered', { topic: 'customers', key: 'customer', subject: 'customer' })
export class Registered {
  @Allow() customer: string;
  @Personal() @Allow() email: string | null;

  constructor(customer: string) {
    this.customer = customer;
    this.email = `${customer}@example.com`;
  }
}

@Aggregate({ topic: 'wallets', snapshotEvery: 2 })
export class Wallet {
  pence = 0;

  @Apply(Moved) moved({ pence }: Moved) {
    this.pence += pence;
  }
}

@EventType('placed', { topic: 'orders', key: 'order' })
export class Placed {
  constructor(
    readonly order: string,
    readonly payWithin = CENTURY,
  ) {}
}

@EventType('noted', { topic: 'orders', key: 'order' })
export class Noted {
  constructor(
    readonly order: string,
    readonly note: string,
  ) {}
}

@EventType('settled', { topic: 'orders', key: 'order' })
export class Settled {
  constructor(readonly order: string) {}
}

@EventType('closed', { topic: 'outcomes', key: 'order' })
export class Closed {
  constructor(
    readonly order: string,
    readonly outcome: string,
  ) {}
}

/** An error whose stack names no file of the machine that it was thrown on. */
export function declined(): Error {
  const error = new PermanentError('The card was declined');
  error.stack = `PermanentError: ${error.message}\n    at charge (/app/bank.js:7:11)`;
  return error;
}

/** The saga and what it injects. Format 2 has stored `currency` with the state. A step fails on the note `refused`. */
export function checkout({ refused = '', currency = 'GBP' } = {}) {
  @DurableSaga('checkout', { from: 'start', lease: '2s', keepEarly: CENTURY })
  class Checkout {
    notes: string[] = [];

    constructor(@Inject('CURRENCY') readonly currency: string) {}

    @StartOn(Placed, 'order') placed({ payWithin }: Placed, ctx: SagaContext) {
      ctx.deadline('payment', payWithin);
    }

    @On(Noted, 'order') noted({ note }: Noted) {
      if (note === refused) throw declined();
      this.notes.push(note);
    }

    @On(Settled, 'order') settled(_: Settled, ctx: SagaContext) {
      ctx.publish(new Closed(ctx.sagaId, [`paid in ${this.currency}`, ...this.notes].join(', ')));
      ctx.end();
    }

    @OnDeadline('payment') expired(ctx: SagaContext) {
      ctx.publish(new Closed(ctx.sagaId, 'expired'));
      ctx.end();
    }
  }
  return [Checkout, { provide: 'CURRENCY', useValue: currency }];
}

export function projectionsOf(pool: pg.Pool) {
  @Projection('balances', { store: postgresProjectionStore(pool), lease: '2s' })
  class Balances {
    @Apply(Moved)
    async moved({ account, pence }: Moved, { view }: ProjectionContext) {
      view.set(account, ((await view.get<number>(account)) ?? 0) + pence);
    }
  }

  @Projection('cache', { store: 'memory' })
  class Cache extends Totals {}

  return {
    totals: Totals,
    copy: Copy,
    cache: Cache,
    books: inPostgres('books', pool),
    removed: inPostgres('removed', pool),
    balances: Balances,
  };
}

type Handler = (event: any, ctx: HandlerContext) => unknown;

/** By a group's name, the function that makes it from its handler. */
export function groupsOf(pool: pg.Pool) {
  const common = {
    from: 'start',
    lease: '2s',
    ledger: { ttl: 'forever' },
    retry: { attempts: 10, delay: SOON, maxDelay: SOON },
  };
  const maker =
    (name: string, handled: EventClass[], options: ConsumerGroupOptions = {}) =>
    (handler: Handler, events = handled) =>
      group(name, { ...common, ...options }, handler, events);
  const payments = [Paid, Charged];
  return {
    billing: maker('billing', payments),
    invoicing: maker('invoicing', payments, { formerly: 'billing' }),
    mail: maker('mail', payments),
    audit: maker('audit', payments),
    booking: maker('booking', payments, {
      onDead: 'continue',
      ledger: { ttl: 'forever', store: postgresLedger(pool) },
    }),
    statements: maker('statements', [Moved]),
    reports: maker('reports', [Moved], { ledger: false }),
    labels: maker('labels', [Packed], { breaker: { failures: 2, probeEvery: SOON }, retry: { for: CENTURY } }),
    texts: maker('texts', [Packed], { rateLimit: { max: 2, per: SOON }, concurrency: 1 }),
    calls: maker('calls', [Packed], { rateLimit: { max: 1, per: SOON, by: 'key' } }),
    partner: maker('partner', [Packed]),
    importer: maker('importer', [Imported]),
    analytics: (handler: Handler) =>
      group('analytics', { from: 'start', delivery: 'at-most-once' }, handler, [Clicked]),
  };
}

/** Gives a group an `@OnDeadLetter` method. */
export function hearing<Group extends new () => object>(target: Group, hear: (letter: DeadLetter) => unknown): Group {
  Object.assign(target.prototype, { hear });
  OnDeadLetter()(target.prototype, 'hear', {});
  return target;
}
