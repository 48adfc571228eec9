import { expect, it } from '@jest/globals';
import { Module, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Exclude, Transform } from 'class-transformer';
import { Apply, ConsumerGroup, EventType, Handle, OnBroadcast, Projection } from 'nestjs-streambus';
import { BRISK, startApp, warnings } from '../support/app.js';
import { Paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';

it('names a group, projection or listener that is not provided, or only by a request-scoped factory', async () => {
  @ConsumerGroup('forgotten')
  class Forgotten {
    @Handle(Paid) on() {}
  }
  @Projection('unlisted')
  class Unlisted {
    @Apply(Paid) on() {}
  }
  class Deaf {
    @OnBroadcast(Paid) on() {}
  }
  @ConsumerGroup('scoped')
  class Scoped {
    @Handle(Paid) on() {}
  }
  @ConsumerGroup('sound')
  class Base {
    @Handle(Paid) on() {}
  }
  class Sound extends Base {}
  const { logs } = await startApp({
    providers: [Sound, { provide: Scoped, scope: Scope.REQUEST, useFactory: () => new Scoped() }],
  });
  const named = warnings(logs, /does not run/).map((message) => message.split(' ')[0]);
  expect(named.toSorted((a, b) => a.localeCompare(b))).toEqual(
    [Deaf, Forgotten, Scoped, Unlisted].map(({ name }) => name),
  );
  expect(warnings((await startApp()).logs, /does not run/)).toEqual([]);
});

it('names a group in a module that is loaded lazily', async () => {
  const { get, logs } = await startApp({ timing: BRISK });
  @ConsumerGroup('late')
  class Late {
    @Handle(Paid) on() {}
  }
  @Module({ providers: [Late] })
  class Lazy {}
  await get(LazyModuleLoader).load(() => Lazy);
  await until('it is named', () => warnings(logs, /^Late has @ConsumerGroup, but does not run/).length, {
    timeoutMs: 10_000,
  });
});

it("names a subclass with its own type that its base's readers do not get", async () => {
  @EventType('sold', { topic: 'sales' })
  class Sold {}
  @EventType('sold.abroad', { topic: 'sales' })
  class SoldAbroad extends Sold {}
  @Projection('sales')
  class Sales {
    @Apply(Sold) on() {}
  }
  const providers = [group('some', {}, () => {}, [Sold]), group('all', {}, () => {}, [Sold, SoldAbroad]), Sales];
  const { logs } = await startApp({ providers });
  expect(warnings(logs, /subclass SoldAbroad/).map((message) => message.split(' reads')[0])).toEqual([
    'Group "some"',
    'Sales',
  ]);
});

it('names two classes that share a type, but not one that was loaded twice or has another schema', async () => {
  @EventType('charged', { topic: 'cards' })
  class Charged {}
  @EventType('charged', { topic: 'cards' })
  class Credited {}
  @EventType('charged', { topic: 'cards', schema: 2 })
  class ChargedAgain {}
  const reloaded = [1, 2].map(() => {
    @EventType('issued', { topic: 'cards' })
    class Issued {}
    return Issued;
  });
  const { logs, bus } = await startApp();
  await bus.publishAll([Charged, Credited, ChargedAgain, ...reloaded].map((Event) => new Event()));
  expect(warnings(logs, /one type/)).toEqual([expect.stringMatching(/^Charged and Credited are/)]);
});

it('names the decorators of class-transformer that it does not apply', async () => {
  @EventType('joined', { topic: 'members' })
  class Joined {
    @Exclude() password!: string;
    @Transform(({ value }) => value.trim()) name!: string;
  }
  expect(warnings((await startApp()).logs, new RegExp(Joined.name))).toEqual([
    expect.stringContaining('@Transform on name, @Exclude on password'),
  ]);
});
