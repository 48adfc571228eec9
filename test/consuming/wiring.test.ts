import { expect, it } from '@jest/globals';
import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { Apply, ConsumerGroup, Handle, type HandlerContext } from 'nestjs-streambus';
import { startApp } from '../support/app.js';
import { Paid, paid, Refunded } from '../support/events.js';
import { expectNothingLeft, group } from '../support/groups.js';

it('resolves a request-scoped dependency two levels down for each event', async () => {
  const seen: unknown[] = [];
  @Injectable({ scope: Scope.REQUEST })
  class Tenant {
    constructor(@Inject(REQUEST) readonly ctx: HandlerContext) {}
  }
  @Injectable()
  class Invoices {
    constructor(@Inject(Tenant) readonly tenant: Tenant) {}
  }
  @ConsumerGroup('billing')
  class Billing {
    constructor(@Inject(Invoices) private readonly invoices: Invoices) {}
    @Handle(Paid) handle() {
      seen.push(this.invoices.tenant.ctx.businessId);
    }
  }
  const { bus, namespace } = await startApp({ providers: [Tenant, Invoices, Billing] });
  await bus.publishAll([paid('A', 1), paid('A', 2)]);
  await expectNothingLeft(namespace, 'billing');
  expect(seen).toEqual(['A-1', 'A-2']);
});

it('runs an inherited handler once for each subclass, and a provider of two modules once', async () => {
  const seen: string[] = [];
  class Base {
    @Handle(Paid) handle() {
      seen.push(this.constructor.name);
    }
  }
  @ConsumerGroup('billing')
  class Billing extends Base {}
  @ConsumerGroup('mail')
  class Mail extends Base {}
  @Module({ providers: [Mail] })
  class MailModule {}

  const { bus, namespace } = await startApp({ imports: [MailModule], providers: [Billing, Mail] });
  await bus.publish(paid('A'));
  await expectNothingLeft(namespace, 'billing');
  await expectNothingLeft(namespace, 'mail');
  expect(seen.toSorted()).toEqual(['Billing', 'Mail']);
});

it('finds groups made by a factory or given as a value, and lets classes share a group', async () => {
  const seen: string[] = [];
  const [Payments, Refunds] = [Paid, Refunded].map((event) =>
    group('billing', {}, (_, { type }) => seen.push(type), [event]),
  );
  const providers = [
    { provide: 'payments', useFactory: () => new Payments!() },
    { provide: 'refunds', useValue: new Refunds!() },
  ];
  const { bus, namespace } = await startApp({ providers });
  await bus.publishAll([paid('A'), new Refunded({ account: 'A', refundId: 'R1', pence: 1 })]);
  await expectNothingLeft(namespace, 'billing');
  expect(seen).toEqual(['paid', 'refunded']);
});

it('runs two handlers of one type in turn, and retries them together', async () => {
  const seen: string[] = [];
  const first = group('billing', {}, () => seen.push('first'));
  const second = group('billing', {}, (_, ctx) => (ctx.attempt === 1 ? ctx.nack('fail') : seen.push('second')));
  const { bus, namespace } = await startApp({ providers: [first, second] });
  await bus.publish(paid('A'));
  await expectNothingLeft(namespace, 'billing');
  expect(seen).toEqual(['first', 'first', 'second']);
});

it('runs only the groups that `consume` names', async () => {
  const seen: string[] = [];
  const providers = ['billing', 'mail'].map((name) => group(name, {}, () => seen.push(name)));
  const { bus, namespace } = await startApp({ providers, consume: ['mail'] });
  await bus.publish(paid('A'));
  await expectNothingLeft(namespace, 'mail');
  expect(seen).toEqual(['mail']);
});

const idle = (options: any, events?: any[]) => group('billing', options, () => {}, events);
class Ungrouped {
  @Handle(Paid) handle() {}
}
@ConsumerGroup('billing')
class Empty {}
class Unmarked {}

it.each([
  ['a handler outside any group', [Ungrouped], 'Ungrouped'],
  ['a group without handlers', [Empty], 'Empty'],
  ['a class that is no event', [idle({}, [Unmarked])], 'Unmarked'],
  ['classes that disagree', [idle({ concurrency: 1 }), idle({ concurrency: 2 }, [Refunded])], 'concurrency'],
  ['a misspelt option', [idle({ concurency: 1 })], 'no option "concurency"; it takes '],
  ['a misspelt nested option', [idle({ retry: { attemps: 1 } })], 'it takes attempts, delay'],
  ['a bad duration', [idle({ lease: 'soon' })], 'lease'],
  ['a weight for a topic that it does not read', [idle({ priority: { weights: { other: 2 } } })], 'other'],
  ['retries at most once', [idle({ delivery: 'at-most-once', retry: { attempts: 3 } })], 'retry'],
  ['onDead at most once', [idle({ delivery: 'at-most-once', onDead: 'hold' })], 'onDead'],
])('fails the boot for %s', async (_, providers, named) => {
  await expect(startApp({ providers })).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining(named),
  });
});

it('refuses @Apply methods that nothing calls, and warns of options for a topic that no event has', async () => {
  @Injectable()
  class Forgotten {
    @Apply(Paid)
    paid() {}
  }
  const topics = { payments: { dedup: '1h' }, paymnets: { dedup: '1h' } };
  await expect(startApp({ providers: [Forgotten] })).rejects.toThrow(/Forgotten.*Add @Projection/);
  const { logs } = await startApp({ topics });
  expect(logs.filter(({ msg }) => /Check its spelling/.test(msg))).toMatchObject([{ topic: 'paymnets' }]);
});
