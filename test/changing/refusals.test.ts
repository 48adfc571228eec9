import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { Exclude, Expose, Transform, Type } from 'class-transformer';
import { IsObject } from 'class-validator';
import {
  Aggregate,
  Apply,
  BusAdmin,
  BusHealth,
  ConsumerGroup,
  DurableSaga,
  EventStore,
  EventType,
  Handle,
  Personal,
  Projection,
  Projections,
  StartOn,
  StreamBusModule,
} from 'nestjs-streambus';
import { givenProjection, givenSaga, handlerContext, StreamBusTestingModule } from 'nestjs-streambus/testing';
import { totals } from '../projecting/fixtures/projections.js';
import { BRISK, connect, startApp, warnings } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

let topics = 0;
const nextTopic = () => `refusals-${++topics}`;

/** Each declares its classes, and gives the providers. */
const MISTAKES: [string, RegExp, (topic: string) => any[]][] = [
  [
    'an excluded field',
    /Joined has @Exclude on password/,
    (topic) => {
      @EventType('joined', { topic })
      class Joined {
        @Exclude() password!: string;
      }
      return Joined && [];
    },
  ],
  [
    'a nested class that masks or renames a field',
    /Card has @Transform on number, @Expose with options on holder/,
    (topic) => {
      class Card {
        @Transform(({ value }) => value.slice(-4), { toPlainOnly: true }) number!: string;
        @Expose({ name: 'card_holder' }) holder!: string;
      }
      @EventType('added', { topic })
      class Added {
        @Type(() => Card) cards!: Card[];
      }
      return Added && [];
    },
  ],
  [
    'a personal field in a class that is not declared',
    /Moved.address is a Address.*@Type/,
    (topic) => {
      class Address {
        @Personal() street!: string;
      }
      @EventType('moved', { topic })
      class Moved {
        @IsObject() address!: Address;
      }
      return Moved && [];
    },
  ],
  ...(['key', 'businessId', 'subject'] as const).map((option): (typeof MISTAKES)[0] => [
    `a personal field as the ${option}`,
    new RegExp(`"${option}" of @EventType.*"email"`),
    (topic) => {
      @EventType('subscribed', { topic, subject: 'id', [option]: 'email' })
      class Subscribed {
        @Personal() email!: string;
      }
      return Subscribed && [];
    },
  ]),
  [
    "a personal field as a handler's business ID",
    /"businessId" of @Handle on Mail.send.*"email"/,
    (topic) => {
      @EventType('subscribed', { topic, subject: 'id' })
      class Subscribed {
        @Personal() email!: string;
      }
      @ConsumerGroup('mail')
      class Mail {
        @Handle(Subscribed, { businessId: 'email' }) send() {}
      }
      return [Mail];
    },
  ],
  ...(
    [
      ['id', /reads Applied.*keepsPersonalData: false/],
      ['email', /correlation.*"email"/],
    ] as const
  ).map(([by, fault]): (typeof MISTAKES)[0] => [
    `a saga by ${by} that marks nothing`,
    fault,
    (topic) => {
      @EventType('applied', { topic, subject: 'id' })
      class Applied {
        id!: string;
        @Personal() email!: string;
      }
      @DurableSaga('loan')
      class Loan {
        @StartOn(Applied, by) applied() {}
      }
      return [Loan];
    },
  ]),
  [
    'two classes with one type',
    /Charged and Credited are both stored as "charged"/,
    (topic) => {
      @EventType('charged', { topic })
      class Charged {}
      @EventType('charged', { topic })
      class Credited {}
      return Charged && Credited && [];
    },
  ],
  [
    'a subclass that a reader of its base would miss',
    /Group "some" reads Sold.*SoldAbroad/,
    (topic) => {
      @EventType('sold', { topic })
      class Sold {}
      @EventType('sold.abroad', { topic })
      class SoldAbroad extends Sold {}
      return [group('all', {}, () => {}, [Sold, SoldAbroad]), group('some', {}, () => {}, [Sold])];
    },
  ],
];

describe.each([
  ['the boot', (providers) => startApp({ providers, personalData: { keys: 'redis' } })],
  [
    'the test kit',
    async (providers) =>
      (await Test.createTestingModule({ imports: [StreamBusTestingModule.forRoot()], providers }).compile()).init(),
  ],
])('%s', (_, boot) => {
  it.each(MISTAKES)('refuses %s, and not the next application', async (_name, fault, declare) => {
    await expect(boot(declare(nextTopic()))).rejects.toMatchObject({
      reason: 'bad-wiring',
      message: expect.stringMatching(fault),
    });
    await boot([]);
  });
});

it('takes a class whose transforms are for requests, and one that is loaded twice or has another schema', async () => {
  const topic = nextTopic();
  const classes = [1, 1, 2].map((schema) => {
    @EventType('joined', { topic, schema })
    class Joined {
      @Transform(({ value }) => value.trim(), { toClassOnly: true }) @Expose() name = 'Ann';
    }
    return Joined;
  });
  expect(await (await startApp()).bus.publishAll(classes.map((Joined) => new Joined()))).toHaveLength(3);
});

it('refuses a nested instance that says more of its values than its place does', async () => {
  class Contact {}
  class Person extends Contact {
    @Personal() name = 'Ann';
  }
  class Login {
    @Exclude() password = 'made-up';
  }
  @EventType('met', { topic: nextTopic(), subject: () => 'ann' })
  class Met {
    @Type(() => Contact) contact?: Contact;
    @Personal() secret?: object;
    others?: object[];
  }
  const { bus } = await startApp({ personalData: { keys: 'redis' } });
  const met = (fields) => Object.assign(new Met(), fields);
  await expect(bus.publish(met({ contact: new Person() }))).rejects.toThrow(/"contact" is a Person.*plain text/);
  await expect(bus.publish(met({ others: [{ in: new Person() }] }))).rejects.toMatchObject({ path: 'others[0].in' });
  await expect(bus.publish(met({ others: [new Login()] }))).rejects.toThrow('@Exclude on password');
  await expect(bus.publish(met({}), { meta: { by: new Person() } })).rejects.toThrow('plain text');
  await bus.publish(met({ secret: new Person() }));
});

it.each([
  ['an upcast without its schema', 'Made', { upcast: { 1: (old) => old } }],
  ['a schema that was too high', 'Made', { schema: 3, upcast: { 2: (old) => old } }],
  ['another name', 'Created', { schema: 2 }],
])('forgets %s once a reload has mended it', async (_, name, faulty) => {
  const topic = nextTopic();
  const load = (className: string, options: object) => {
    const Made = { [className]: class {} }[className];
    EventType('made', { topic, ...options })(Made);
    return Made;
  };
  const { bus, namespace } = await startApp();
  await bus.publish(new (load('Made', { key: () => 'A' }))());
  await startApp({ namespace });
  await startApp({ namespace, providers: [group('g', {}, () => {}, [load(name, faulty)])] }).catch(() => {});
  const Mended = load('Made', { schema: 2, upcast: { 1: (old) => old } });
  const { get } = await startApp({ namespace });
  expect((await get(EventStore).read(topic, 'A').next()).value.event).toBeInstanceOf(Mended);
});

it('neither loads an aggregate nor fills a new version without a type whose class is gone', async () => {
  const topic = nextTopic();
  @EventType('taken', { topic })
  class Taken {}
  @Aggregate({ topic })
  class Wallet {
    @Apply(Taken) taken() {}
  }
  const { get, namespace, close } = await startApp({ providers: [totals()] });
  await get(BusAdmin).importLines([JSON.stringify({ topic, type: 'debited', key: 'A', version: 1, data: {} })]);
  await expect(get(EventStore).execute(Wallet, 'A', () => [new Taken()])).rejects.toMatchObject({
    code: 'UNKNOWN_EVENT',
    message: expect.stringMatching(/"debited".*"formerly"/),
  });
  EventType('debited', { topic })(class Debited {});
  expect((await get(EventStore).load(Wallet, 'A')).version).toBe(1);

  await close();
  const redis = connect();
  const [catalog] = await redis.keys(`${namespace}:*totals*catalog*`);
  await redis.set(catalog, (await redis.get(catalog))!.replace('"paid"', '"payment.made"'));
  for (const version of [1, 2])
    await expect(startApp({ namespace, providers: [totals({ version })] })).rejects.toThrow(
      /"payment.made".*"formerly"/,
    );
});

it('stores nothing on a Redis that evicts, whichever way an event comes, and goes on once that is mended', async () => {
  const { url: redis } = await startRedis();
  const { bus, get, namespace } = await startApp({ redis, timing: { ...BRISK, registryPollMs: 10 } });
  await bus.publish(paid('A'));
  const refused = { reason: 'unsupported-server', message: expect.stringContaining('noeviction') };
  for (const policy of ['volatile-lru', 'allkeys-lru']) {
    await connect(redis).config('SET', 'maxmemory-policy', policy);
    await expect(startApp({ redis })).rejects.toMatchObject(refused);
  }
  await until('the pod has noticed', () => get(BusHealth).readiness().status === 'down');
  await expect(bus.publish(paid('B'))).rejects.toMatchObject(refused);
  const admin = BusAdmin.connect({ redis, namespace });
  const line = JSON.stringify({ type: 'paid', topic: 'payments', data: paid('B') });
  await expect(admin.publishLines([line]).finally(() => admin.close())).rejects.toMatchObject(refused);
  await connect(redis).config('SET', 'maxmemory-policy', 'noeviction');
  expect(await bus.publish(paid('B'))).toMatchObject({ duplicate: false });
});

it('refuses a name that it does not know in every options object', async () => {
  @DurableSaga('typo')
  class Typo {
    @StartOn(Paid, 'account') paid(event, ctx) {
      ctx.publish(event, odd);
    }
  }
  @Projection('plain')
  class Plain {
    @Apply(Paid) paid() {}
  }
  const { bus, get } = await startApp({ providers: [group('billing', {}, () => {}), Plain] });
  const [admin, store, projections] = [get(BusAdmin), get(EventStore), get(Projections)];
  const odd: any = { oddName: 1 };
  const calls = [
    () => bus.publish(paid('A'), odd),
    () => bus.publishAll([paid('A')], odd),
    () => bus.schedule(paid('A'), { delay: 1, ...odd }),
    () => bus.repeat('tick', paid('A'), { every: '1h', ...odd }),
    () => bus.cancel({ name: 'a', ...odd }),
    () => bus.broadcast(paid('A'), odd),
    () => bus.observe(Paid, odd),
    () => store.append('payments', 'A', [], odd),
    () => store.read('payments', 'A', odd).next(),
    ...(['replay', 'rebuild', 'rollback'] as const).map((job) => () => projections[job]('plain', odd)),
    () => projections.view('plain').list(odd),
    () => admin.projections.follow('plain', 'job', odd),
    ...(['pending', 'recent', 'deadLetters', 'retries', 'countDeadLetters', 'skip', 'backfill'] as const).map(
      (call) => () => admin[call]('billing', odd),
    ),
    () => admin.redrive('billing', {}, odd),
    () => admin.redrive('billing', odd),
    () => admin.tail('payments', odd),
    () => admin.trace('payments', 'A', odd),
    () => admin.setTopic('payments', odd),
    () => admin.scheduled(odd),
    () => admin.restore(odd),
    () => admin.publishLines([], odd),
    () => admin.importLines([], odd),
    () => admin.exportLines('payments', odd)[Symbol.asyncIterator]().next(),
    () => StreamBusModule.forRootAsync({ useFactory: () => ({ redis: redisUrl(), namespace: 'n' }), ...odd }),
    () => Test.createTestingModule({ imports: [StreamBusTestingModule.forRoot(odd)] }).compile(),
    () => handlerContext(odd),
    () => handlerContext().nack('fail', odd),
    () => givenSaga(Typo, [], odd),
    () => givenSaga(Typo, [paid('A')]).thenEnded(),
    () => givenProjection(new Plain(), [], odd),
  ];
  const outcomes = await Promise.all(
    calls.map((call) =>
      Promise.resolve()
        .then<unknown>(call)
        .then(
          () => 'taken',
          (error) => error.message,
        ),
    ),
  );
  expect(calls.filter((_, place) => !outcomes[place].includes('no option "oddName"')).map(String)).toEqual([]);
});

it('tells a process that handles events and ignores SIGTERM', async () => {
  const timing = { ...BRISK, registryPollMs: 10 };
  const publisher = await startApp({ timing });
  const { logs } = await startApp({ timing, providers: [group('billing', {}, () => {})] });
  await until('it has warned', () => warnings(logs, /enableShutdownHooks/).length === 1);
  expect(warnings(publisher.logs, /enableShutdownHooks/)).toEqual([]);
});
