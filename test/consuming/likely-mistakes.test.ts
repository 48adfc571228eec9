import { expect, it } from '@jest/globals';
import { Module, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Apply, ConsumerGroup, Handle, OnBroadcast, Projection } from 'nestjs-streambus';
import { BRISK, startApp, warnings } from '../support/app.js';
import { Paid } from '../support/events.js';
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
