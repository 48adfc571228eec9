// The application under test, as a user would write it for one build.
import { Inject } from '@nestjs/common';
import { IsInt, IsOptional, IsString } from 'class-validator';
import {
  Aggregate,
  Apply,
  type BatchItem,
  ConsumerGroup,
  type ConsumerGroupOptions,
  DurableSaga,
  EventType,
  Handle,
  HandleBatch,
  type HandlerContext,
  On,
  OnDeadline,
  PermanentError,
  Personal,
  Projection,
  type ProjectionContext,
  type SagaContext,
  StartOn,
  StreamBus,
  SubjectErased,
} from 'nestjs-streambus';
import { postgresLedger, postgresProjectionStore } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { type Move, outcome, SHORT_MS } from './facts.js';
import type { Outside } from './outside.js';
import type { Build } from './scenario.js';

export interface Surroundings {
  outside: Outside;
  namespace: string;
  /** Short only where a fault will come, so that a deploy which needs the lease shows as a stall. */
  lease: string;
  /** False once the pod has been killed. */
  isAlive(): boolean;
}

const when = (condition: unknown, decorator: any): any => (condition ? decorator : () => {});

function defineEvents({ edition, erasure }: Build) {
  const amount = edition < 2 ? 'pence' : 'amount';

  @EventType(edition === 0 ? 'wallet.moved' : 'money.moved', {
    topic: 'wallets',
    key: 'wallet',
    businessId: 'payment',
    subject: 'person',
    ...(edition > 0 && { formerly: ['wallet.moved'] }),
    ...(edition > 1 && {
      storeAs: 'money.moved',
      schema: 2,
      upcast: { 1: ({ pence, ...rest }) => ({ ...rest, amount: pence }) },
    }),
  })
  class Moved {
    @IsString() ref!: string;
    @IsString() wallet!: string;
    @IsString() person!: string;
    @IsOptional() @IsString() payment?: string;
    @when(erasure !== 'none', Personal()) @IsOptional() @IsString() memo?: string | null;
  }
  IsInt()(Moved.prototype, amount);

  @EventType('bill.sent', { topic: 'bills', key: 'wallet', businessId: 'ref' })
  class Billed {
    @IsString() ref!: string;
    @IsString() wallet!: string;
  }

  @EventType('order.placed', { topic: 'orders', key: 'order', businessId: 'ref' })
  class Ordered {
    @IsString() ref!: string;
    @IsString() order!: string;
    @IsString() patience!: string;
  }

  @EventType('parcel.shipped', { topic: 'parcels', key: 'order', businessId: 'ref' })
  class Shipped {
    @IsString() ref!: string;
    @IsString() order!: string;
  }

  return {
    Moved,
    Billed,
    Ordered,
    Shipped,
    eventOf: ({ pence, ...rest }: Move) => Object.assign(new Moved(), rest, { [amount]: pence }),
    moveOf: ({ [amount]: pence, ...rest }: any): Move => JSON.parse(JSON.stringify({ ...rest, pence })),
  };
}

type Events = ReturnType<typeof defineEvents>;

function flowOf({ limits, batches }: Build): ConsumerGroupOptions {
  const rateLimit = { max: 3, per: '30ms' };
  if (limits === 'none') return {};
  if (limits === 'breaker') return { breaker: { failures: 2, probeEvery: '100ms' } };
  if (limits === 'group' || batches) return { rateLimit };
  return { rateLimit: { ...rateLimit, by: limits === 'key' ? 'key' : ({ person }: any) => person } };
}

function defineGroup(build: Build, { Moved, Billed, moveOf }: Events, around: Surroundings) {
  const { outside, namespace, lease } = around;

  @ConsumerGroup(build.edition === 0 ? 'billing' : 'invoicing', {
    ...(build.edition > 0 && { formerly: 'billing' }),
    ...(build.ledger === 'postgres' && { ledger: { store: postgresLedger(pg.Pool) } }),
    ...flowOf(build),
    lease,
    concurrency: 3,
    onDead: build.onDead,
    retry: { attempts: 1000, delay: '10ms', maxDelay: '50ms' },
  })
  class Billing {
    constructor(@Inject(StreamBus) private readonly bus: StreamBus) {}

    @when(!build.batches, Handle(Moved))
    one(event: object, ctx: HandlerContext): Promise<void> {
      return this.all([{ event, ctx }], ctx);
    }

    @when(build.batches, HandleBatch(Moved, { size: 3 }))
    async all(items: BatchItem<object>[], { tx }: { tx: any }): Promise<void> {
      if (!around.isAlive()) throw new Error('This pod is dead');
      const runs = items.map(({ event, ctx }) => ({ move: moveOf(event), idempotencyKey: ctx.idempotencyKey }));
      const end = outside.bill(runs);
      if (end !== 'done') throw end === 'poison' ? new PermanentError('Poison') : new Error('Flaky');
      for (const { move } of runs) {
        const { ref, wallet } = move;
        await tx?.query('INSERT INTO effects (namespace, wallet, ref) VALUES ($1, $2, $3)', [namespace, wallet, ref]);
        const bill = Object.assign(new Billed(), { ref, wallet });
        await (tx && build.outbox ? this.bus.publish(bill, { tx }) : this.bus.publish(bill));
      }
      for (const { move } of runs) outside.succeeded(move);
    }
  }
  return Billing;
}

function defineViews(build: Build, { Moved, moveOf }: Events, { outside, lease }: Surroundings) {
  const store = build.views === 'postgres' ? postgresProjectionStore(pg.Pool) : build.views;

  @Projection('statements', {
    store,
    lease,
    version: build.viewVersion,
    commutative: true,
    perKey: true,
    ...(build.indexes && { indexes: [['wallet', 'ref']] }),
  })
  class Statements {
    @Apply(Moved)
    async moved(event: object, { view }: ProjectionContext): Promise<void> {
      const { ref, wallet, pence } = moveOf(event);
      if (outside.stalls.has(ref)) throw new Error('A bug');
      const total = (await view.get<{ pence: number; count: number }>(wallet)) ?? { pence: 0, count: 0 };
      view.set(wallet, { pence: total.pence + pence, count: total.count + 1 });
      view.set(`${wallet}:${ref}`, { wallet, ref });
    }
  }

  @Projection('memos', { store, lease })
  class Memos {
    @Apply(Moved)
    async moved({ person, memo }: any, { view }: ProjectionContext): Promise<void> {
      if (memo) view.set(person, [...((await view.get<string[]>(person)) ?? []), memo]);
    }

    @Apply(SubjectErased)
    erased({ subject }: SubjectErased, { view }: ProjectionContext): void {
      view.delete(subject);
    }
  }
  return build.erasure === 'none' ? [Statements] : [Statements, Memos];
}

function defineSaga(build: Build, { Ordered, Shipped, eventOf }: Events, { lease }: Surroundings) {
  @DurableSaga(build.edition === 0 ? 'checkout' : 'purchase', {
    ...(build.edition > 0 && { formerly: 'checkout' }),
    lease,
    restart: build.sagas === 'restart' || 'ignore',
    retry: { attempts: 1000, delay: '10ms', maxDelay: '50ms' },
  })
  class Checkout {
    start = '';

    @StartOn(Ordered, 'order')
    ordered({ ref, patience }: any, ctx: SagaContext): void {
      this.start = ref;
      ctx.deadline('shipping', patience === 'short' ? SHORT_MS : '1h');
    }

    @On(Shipped, 'order')
    shipped(_: object, ctx: SagaContext): void {
      ctx.publish(eventOf(outcome(ctx.sagaId, this.start, 'closed')));
      ctx.end();
    }

    @OnDeadline('shipping')
    late(ctx: SagaContext): void {
      ctx.publish(eventOf(outcome(ctx.sagaId, this.start, 'refunded')));
      ctx.end();
    }
  }
  return Checkout;
}

export function defineClasses(build: Build, around: Surroundings) {
  const events = defineEvents(build);

  @Aggregate({
    topic: 'wallets',
    ...(build.snapshots !== 'none' && { snapshotEvery: 2 }),
    ...(build.snapshots === 'shared' && { version: 1 }),
  })
  class Wallet {
    pence = 0;
    memos: string[] = [];

    @Apply(events.Moved)
    moved(event: object): void {
      const { pence, memo } = events.moveOf(event);
      this.pence += pence;
      if (memo) this.memos.push(memo);
    }
  }

  const providers = [
    defineGroup(build, events, around),
    ...defineViews(build, events, around),
    ...(build.sagas === 'none' ? [] : [defineSaga(build, events, around)]),
  ];
  const names = {
    billing: build.edition === 0 ? 'billing' : 'invoicing',
    checkout: build.edition === 0 ? 'checkout' : 'purchase',
  };
  return { ...events, Wallet, providers, names };
}
