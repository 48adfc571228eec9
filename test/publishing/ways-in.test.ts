import { describe, expect, it } from '@jest/globals';
import { CqrsModule, EventBus } from '@nestjs/cqrs';
import { IsInt } from 'class-validator';
import { BusAdmin, DurableSaga, EventStore, EventType, Personal, StartOn } from 'nestjs-streambus';
import { StreamBusCqrsModule } from 'nestjs-streambus/cqrs';
import { StreamBusClient } from 'nestjs-streambus/microservices';
import { postgresArchive, postgresKeyStore, postgresOutbox } from 'nestjs-streambus/postgres';
import { settle } from 'nestjs-streambus/testing';
import { lastValueFrom } from 'rxjs';
import { z } from 'zod';
import { linesOf } from '../archive/fixtures/archived.js';
import { drivers } from '../postgres/fixtures/drivers.js';
import { BRISK, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { cliOf } from '../support/cli.js';
import { freshDatabase } from '../support/postgres.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

const topic = 'ways';
const options = { topic, key: 'k', businessId: 'id' } as const;
class Base {
  k!: string;
  id!: string;
}
const make = (Class, fields = {}) => Object.assign(new Class(), fields);

@EventType('plain', options)
class Plain extends Base {
  @IsInt() n = 1;
}
@EventType('old', options)
class Old extends Base {}
@EventType('new', { ...options, formerly: ['old'], storeAs: 'new' })
class Renamed extends Base {}
@EventType('priced', options)
class InPounds extends Base {
  pounds = 2;
}
@EventType('priced', {
  ...options,
  schema: 2,
  upcast: { 1: ({ pounds, ...rest }) => ({ ...rest, pence: pounds * 100 }) },
})
class InPence extends Base {
  pence = 200;
}
@EventType('secret', { ...options, subject: 'k' })
class Secret extends Base {
  @Personal() email = 'hush@example.com';
}
@EventType('claimed', { topic, key: (event) => `${event.k}:${event.email.toUpperCase()}`, subject: 'k' })
class Claimed extends Base {
  @Personal() email = 'hush@example.com';
}
@EventType('defaulted', { ...options, validate: z.object({ k: z.string(), id: z.string(), n: z.int().default(7) }) })
class Defaulted extends Base {
  n!: number;
}
@EventType('growing', {
  ...options,
  validate: z.object({ k: z.string(), id: z.string(), n: z.int().transform((n) => n + 1) }),
})
class Growing extends Base {
  n = 1;
}

/** `before` is published first. A verdict is `refused`, `dropped`, or what is stored of the payload beside its IDs. */
const RULES: Record<string, { event: () => object; before?: () => object; verdict: string; notFor?: string[] }> = {
  'a sound event': { event: () => new Plain(), verdict: '{"n":1}' },
  // An import stores history, which is not validated, and in which a business ID may have come twice.
  'a failed rule': { event: () => make(Plain, { n: 0.5 }), verdict: 'refused', notFor: ['import'] },
  'too large a payload': { event: () => make(Plain, { pad: 'x'.repeat(2 ** 20) }), verdict: 'refused' },
  'an empty business ID': { event: () => make(Plain, { id: '' }), verdict: 'refused' },
  // An occurrence has a business ID of its own.
  'a repeat': { before: () => new Plain(), event: () => new Plain(), verdict: 'dropped', notFor: ['import', 'repeat'] },
  'a changed repeat': {
    before: () => new Plain(),
    event: () => make(Plain, { n: 2 }),
    verdict: 'refused',
    notFor: ['repeat'],
  },
  'a repeat after a rename': {
    before: () => new Old(),
    event: () => new Renamed(),
    verdict: 'dropped',
    notFor: ['import', 'repeat'],
  },
  'a repeat after a change of schema': {
    before: () => new InPounds(),
    event: () => new InPence(),
    verdict: 'dropped',
    notFor: ['import', 'repeat'],
  },
  'a changed repeat after a change of schema': {
    before: () => new InPounds(),
    event: () => make(InPence, { pence: 201 }),
    verdict: 'refused',
    notFor: ['repeat'],
  },
  'a personal field': { event: () => new Secret(), verdict: '{"email":"[hidden]"}' },
  'a personal field in the key': { event: () => new Claimed(), verdict: 'refused' },
  "a schema's default and stripping": {
    event: () => make(Defaulted, { password: 'made-up' }),
    verdict: '{"n":7}',
    notFor: ['import'],
  },
  'a schema that changes its own output': { event: () => new Growing(), verdict: 'refused', notFor: ['import'] },
};
const TYPES = new Map<unknown, string>([
  [Plain, 'plain'],
  [Renamed, 'new'],
  [InPence, 'priced'],
  [Secret, 'secret'],
  [Claimed, 'claimed'],
  [Defaulted, 'defaulted'],
  [Growing, 'growing'],
]);

@EventType('asked', { topic: 'asks' })
class Asked {
  constructor(readonly rule: string) {}
}
const eventOf = (rule: string, made = RULES[rule].event()) =>
  Object.assign(made, { k: rule, id: rule, ...JSON.parse(JSON.stringify(made)) });

@DurableSaga('passing', { retry: { attempts: 1 } })
class Passing {
  @StartOn(Asked, 'rule') asked({ rule }: Asked, ctx) {
    ctx.publish(eventOf(rule));
  }
}

async function start(archived: boolean) {
  const { pool } = await freshDatabase();
  const stores = {
    personalData: { keys: postgresKeyStore(pool) },
    ...(archived && { archive: postgresArchive(pool) }),
  };
  const imports = [CqrsModule.forRoot(), StreamBusCqrsModule.forRoot({ group: 'cqrs' })];
  const app = await startApp({ ...stores, outbox: postgresOutbox(pool), imports, providers: [Passing], timing: BRISK });
  const client = new StreamBusClient({ redis: redisUrl(), namespace: app.namespace, logger: false, ...stores });
  onCleanup(() => client.close());
  return { ...app, pool, client, admin: app.get(BusAdmin) };
}

type App = Awaited<ReturnType<typeof start>>;
const lineOf = (event) => ({
  topic,
  type: TYPES.get(event.constructor),
  data: event,
  meta: { schema: event instanceof InPence ? 2 : 1 },
});
const refuseIf = (isRefused: unknown) => (isRefused ? Promise.reject(new Error('refused')) : undefined);

/** Each ends once the event has had its verdict, and rejects for a refusal. */
const WAYS: Record<string, (app: App, event: any) => Promise<unknown>> = {
  publish: ({ bus }, event) => bus.publish(event),
  append: ({ get }, event) =>
    get(EventStore).append(topic, event instanceof Claimed ? `${event.k}:${event.email.toUpperCase()}` : event.k, [
      event,
    ]),
  async schedule({ bus, app, admin, logs }, event) {
    const { scheduleId } = await bus.schedule(event, { delay: 0 });
    await settle(app, { timeout: '30s' });
    const isListed = async () =>
      (await admin.scheduled({ state: 'refused' })).items.some((item) => item.scheduleId === scheduleId);
    const isLogged = () => logs.some((line) => line.scheduleId === scheduleId);
    await until('it is judged', async () => isLogged() || !(await isListed()));
    return refuseIf(isLogged());
  },
  async repeat({ bus, admin }, event) {
    await bus.repeat('once', event, { every: 50 });
    await until(
      'it has occurred',
      async () => (await linesOf(admin, topic, { key: event.k }).catch(() => [])).length > 0,
    );
    await bus.stopRepeating('once');
  },
  async outbox({ bus, app, pool }, event) {
    const { outboxId } = await drivers[0].transaction(pool, (tx) => bus.publish(event, { tx }));
    await settle(app, { timeout: '30s' });
    return refuseIf((await pool.query('SELECT FROM streambus_outbox WHERE id = $1', [outboxId])).rowCount);
  },
  async 'saga step'({ bus, app, admin }, { k }) {
    await bus.publish(new Asked(k));
    await settle(app, { timeout: '30s' });
    return refuseIf((await admin.deadLetters('passing')).some(({ key }) => key === k));
  },
  cqrs: ({ get }, event) => get(EventBus).publish(event),
  transport: ({ client }, event) => lastValueFrom(client.emit(TYPES.get(event.constructor), event)),
  file: async ({ admin }, event) =>
    refuseIf((await admin.publishLines([JSON.stringify(lineOf(event))], { useClasses: true })).rejected),
  import: async ({ admin }, event) =>
    refuseIf((await admin.importLines([JSON.stringify({ ...lineOf(event), version: 1 })])).rejected),
};

describe.each([false, true])('with archive: %s', (archived) => {
  it.each(Object.keys(WAYS))('gives each rule the same verdict through %s', async (way) => {
    const app = await start(archived);
    await app.bus.publish(make(Plain, { k: 'first', id: 'first' }));
    const rules = Object.entries(RULES).filter(([, { notFor }]) => !notFor?.includes(way));
    const verdicts: Record<string, string> = {};
    for (const [rule, { before }] of rules) {
      if (before) await app.bus.publish(eventOf(rule, before()));
      verdicts[rule] = await WAYS[way](app, eventOf(rule)).then(
        async () => {
          const line = (await linesOf(app.admin, topic, { key: rule }))[before ? 1 : 0];
          return line ? JSON.stringify({ ...JSON.parse(line).data, k: undefined, id: undefined }) : 'dropped';
        },
        ({ code = 'refused', message }) =>
          /^(refused|INVALID_EVENT|EVENT_TOO_LARGE|DUPLICATE_CONFLICT)$/.test(code) ? 'refused' : message,
      );
    }
    expect(verdicts).toEqual(Object.fromEntries(rules.map(([rule, { verdict }]) => [rule, verdict])));
    expect((await linesOf(app.admin, topic)).join().toLowerCase()).not.toMatch(/hush@|made-up/);
  });
});

it('applies what the namespace records of a type where no class is loaded', async () => {
  const { bus, get, namespace, admin } = await start(false);
  await bus.publish(make(Old, { k: 'a', id: 'repeat' }));
  const input = [
    { type: 'plain', data: { k: 'a', id: '1', n: 1 } },
    { type: 'plain', data: { k: 'a', id: '1', n: 1 } },
    { type: 'new', data: { k: 'a', id: 'repeat' } },
    { type: 'plain', key: 'b', data: { k: 'a', id: '2', n: 1 } },
    { type: 'secret', data: { k: 'a', id: '3', email: 'hush@example.com' } },
    { type: 'plain', data: { k: 'a', id: '4', n: 1 }, businessID: '5' },
  ]
    .map((line) => JSON.stringify(line))
    .join('\n');
  const { code, value } = await cliOf(namespace).json(`publish --file - --topic ${topic}`, { input });
  expect({ code, ...value }).toMatchObject({
    code: 1,
    published: 1,
    duplicates: 2,
    errors: [/has the key "a"/, /personal data.*--app/, /"businessID", which would be lost/].map((cause) => ({
      message: expect.stringMatching(cause),
    })),
  });
  expect(await linesOf(admin, topic, { key: 'a' })).toHaveLength(2);
  expect((await get(EventStore).append(topic, 'a', [make(Plain, { k: 'a', id: '1' })]))[0].duplicate).toBe(true);
});
