import { expect, it } from '@jest/globals';
import { plainToInstance, Type } from 'class-transformer';
import { IsDateString, IsIBAN, IsString, ValidateNested } from 'class-validator';
import { BusAdmin, EventStore, EventType } from 'nestjs-streambus';
import { firstValueFrom } from 'rxjs';
import { connect, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid, Paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

class Method {}
class Bank extends Method {
  @IsIBAN() iban!: string;
}
class Card extends Method {
  @IsString() last4!: string;
}
const discriminator = {
  property: 'kind',
  subTypes: [
    { name: 'bank', value: Bank },
    { name: 'card', value: Card },
  ],
};

@EventType('payout', { topic: 'payouts' })
class Payout {
  @ValidateNested() @Type(() => Method, { discriminator }) method!: Method;
  @ValidateNested({ each: true }) @Type(() => Method, { discriminator }) fallbacks?: Method[];
}

@EventType('dated', { topic: 'payouts' })
class Dated {
  @IsDateString() at!: Date;
}

@EventType('moved', { topic: 'wallets', key: 'wallet', businessId: 'transfer', onChanged: 'ignore' })
class Moved {
  constructor(
    readonly wallet: string,
    readonly transfer: string,
    readonly pence: number,
  ) {}
}

@EventType('topped-up', { topic: 'wallets', businessId: 'voucher' })
class ToppedUp {
  constructor(readonly voucher: string) {}
}

const IBAN = 'GB82WEST12345698765432';

it("keeps a nested value's subclass, and applies its rules, as class-transformer and class-validator do", async () => {
  const { bus } = await startApp();
  const payout = (iban: string) =>
    plainToInstance(Payout, { method: { kind: 'bank', iban }, fallbacks: [{ kind: 'card', last4: '4242' }] });
  await expect(bus.publish(payout('bad'))).rejects.toMatchObject({ code: 'INVALID_EVENT', path: 'method.iban' });
  const sent = payout(IBAN);
  await bus.publish(sent);
  const { event } = await firstValueFrom(bus.observe(Payout, { from: 'start' }));
  expect([event.method, ...event.fallbacks!].map((method) => method.constructor)).toEqual([Bank, Card]);
  expect(event.method).toEqual({ kind: 'bank', iban: IBAN });
  expect(sent.method).not.toHaveProperty('kind');
});

it('leaves a property that must be a date string as text, whatever its declared type', async () => {
  const { bus } = await startApp();
  await bus.publish(plainToInstance(Dated, { at: '2026-01-31T09:00:00Z' }));
  expect((await firstValueFrom(bus.observe(Dated, { from: 'start' }))).event.at).toBe('2026-01-31T09:00:00Z');
});

it("makes a dead letter of another program's number that would be rounded, and of none that JavaScript wrote", async () => {
  const extras: unknown[] = [];
  const { bus, get, namespace } = await startApp({
    providers: [group('billing', {}, ({ extra }) => void extras.push(extra))],
  });
  const data = '{"account":"A","paymentId":"\\"9007199254740993","pence":1,"extra":{"refs":[1,9007199254740993]}}';
  await connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', data);
  const large = [2 ** 53, 1.2345678901234567e20, 0.12345678901234568, '9007199254740993'];
  await bus.publish(paid('B', 1, large));
  const [letter] = await until(
    'it is dead',
    async () => {
      const letters = await get(BusAdmin).deadLetters('billing');
      return letters.length > 0 && extras.length > 0 && letters;
    },
    { timeoutMs: 10_000 },
  );
  expect(letter).toMatchObject({ key: 'A', holdsKey: true, error: expect.stringContaining('"extra.refs[1]"') });
  expect(extras).toEqual([large]);
});

const otherKey = {
  code: 'DUPLICATE_CONFLICT',
  message: expect.stringMatching(/another key.*its type in the whole topic/),
};

it("never takes another key's event for a duplicate, in one call or later, kept or trimmed", async () => {
  const { bus, namespace } = await startApp();
  const first = await bus.publish(new Moved('a', 'T1', -5));
  await expect(bus.publish(new Moved('b', 'T1', 5))).rejects.toMatchObject(otherKey);
  await expect(bus.publishAll([new Moved('a', 'T2', -5), new Moved('b', 'T2', 5)])).rejects.toMatchObject(otherKey);
  await connect().xtrim(`${namespace}:wallets`, 'MAXLEN', 0);
  await expect(bus.publish(new Moved('b', 'T1', 5))).rejects.toMatchObject(otherKey);
  expect(await bus.publish(new Moved('a', 'T1', -6))).toEqual({ ...first, duplicate: true });
});

it("does not advise 'ignore' for another key, nor take an equal payload appended to one for a duplicate", async () => {
  const { bus, get } = await startApp();
  await bus.publish(paid('A'));
  await expect(bus.publish(new Paid({ account: 'B', paymentId: 'A-1', pence: 1 }))).rejects.toMatchObject(otherKey);
  await get(EventStore).append('wallets', 'a', [new ToppedUp('V1')]);
  await expect(get(EventStore).append('wallets', 'b', [new ToppedUp('V1')])).rejects.toMatchObject(otherKey);
});

it('sends fewer than 4,000 arguments for a call of any size', async () => {
  const { bus, namespace } = await startApp();
  const monitor = await connect().monitor();
  onCleanup(() => monitor.disconnect());
  const sizes: number[] = [];
  monitor.on('monitor', (_, args: string[]) => args.slice(0, 5).join().includes(namespace) && sizes.push(args.length));
  const events = Array.from({ length: 2_100 }, (_, n) => paid(`k${n}`, 1, 'é😀\0"\\'));
  const receipts = await bus.publishAll(events);
  await until('the monitor has caught up', () => sizes.length > events.length);
  await connect().exists(`${namespace}:end`, 'of', 'it', 'all', 'at', 'last');
  await until('the monitor has seen the end', () => sizes.at(-1) === 7);
  expect(Math.max(...sizes)).toBeLessThan(4_000);
  const last = await firstValueFrom(bus.observe(Paid, { from: receipts.at(-2)!.id }));
  expect(last.event).toEqual(events.at(-1));
});

it('says that an event was not stored if Redis was never reached, and never sends it later', async () => {
  const proxy = await startProxy(redisUrl());
  const { bus, namespace } = await startApp({ redis: proxy.url, publishTimeout: '2s', topics: { payments: {} } });
  proxy.cut();
  const lost = bus.publish(paid('A', 1));
  await expect(lost).rejects.toMatchObject({
    code: 'REDIS_UNAVAILABLE',
    message: expect.stringMatching(/is not stored\.$/),
  });
  proxy.restore();
  await until('it publishes again', () => bus.publish(paid('A', 2)));
  expect(await connect().xlen(`${namespace}:payments`)).toBe(1);
});

it('refuses a time in epoch seconds, and names the missing zone', async () => {
  const { bus, get } = await startApp();
  const seconds = 1_900_000_000;
  await bus.publish(paid('A'));
  for (const call of [
    () => bus.schedule(paid('A'), { at: seconds }),
    () => bus.schedule(paid('A'), { at: new Date(seconds) }),
    () => bus.publish(paid('A'), { occurredAt: seconds }),
    () => get(BusAdmin).exportLines('payments', { to: seconds })[Symbol.asyncIterator]().next(),
  ])
    await expect(call()).rejects.toThrow('not seconds');
  await bus.publish(paid('A', 2), { occurredAt: new Date(seconds) });
  await expect(bus.schedule(paid('B'), { at: '2030-01-31T09:00:00' })).rejects.toThrow('with its zone');
});

it.each([
  ['an array', [{ type: 'paid', data: paid('A') }], "jq -c '.[]'"],
  ['an object', { type: 'paid', data: paid('A') }, 'jq -c .'],
])('says once that a file is %s in indented JSON', async (_, document, remedy) => {
  const { get } = await startApp();
  const messages: string[] = [];
  const lines = `\n${JSON.stringify(document, null, 2)}`.split('\n');
  await get(BusAdmin).publishLines(lines, { useClasses: true, onRejected: ({ message }) => messages.push(message) });
  expect(messages).toEqual([expect.stringContaining(remedy)]);
});

it('tells the causes of INVALID_CONFIG apart by a reason', async () => {
  const { bus, get, namespace } = await startApp({
    topics: { payments: { dedup: '1h' } },
    providers: [group('billing', {}, () => {})],
  });
  await until('billing runs', async () => (await figuresOf(get(BusAdmin), 'billing')).consumers);
  const calls = {
    'bad-option': () => startApp({ publishTimeout: 'soon' }),
    'bad-wiring': () => startApp({ providers: [group('billing', {}, () => {}, [Method])] }),
    'contradicts-record': () => startApp({ namespace, topics: { payments: { dedup: '2h' } } }),
    'not-available': () => bus.publish(paid('A'), { tx: {} }),
    'in-use': () => get(BusAdmin).removeGroup('billing'),
  };
  for (const [reason, call] of Object.entries(calls))
    await expect(call()).rejects.toMatchObject({ code: 'INVALID_CONFIG', reason });
});
