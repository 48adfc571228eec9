import { expect, it, jest } from '@jest/globals';
import { Injectable, Logger, Module, Scope } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CommandBus, CqrsModule, EventBus, EventsHandler, ofType, Saga, UnhandledExceptionBus } from '@nestjs/cqrs';
import { ConsumerGroup, EventType } from 'nestjs-streambus';
import { StreamBusCqrsModule } from 'nestjs-streambus/cqrs';
import { bufferCount, delay, firstValueFrom, map } from 'rxjs';
import { connect, newNamespace, startApp } from '../support/app.js';
import { startChild } from '../support/child.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, paid, Paid } from '../support/events.js';
import { expectNothingLeft } from '../support/groups.js';
import { until } from '../support/until.js';
import { DropItem, HeroesModule, Journal, KillDragon } from './fixtures/heroes.js';

const STORY = ['H killed D', 'drop for H', 'H found'];

async function start({ cqrs = {}, imports = [] as any[], ...options }: any = {}) {
  const durable = StreamBusCqrsModule.forRoot({ group: 'game', retry: { delay: 5, maxDelay: 20 }, ...cqrs });
  const app = await startApp({ ...options, imports: [CqrsModule.forRoot(), durable, HeroesModule, ...imports] });
  const journal = app.get(Journal);
  const noted = async (count) => (await until(`${count} steps`, () => journal.steps.length >= count), journal.steps);
  return { ...app, journal, noted, events: app.get(EventBus), commands: app.get(CommandBus) };
}

function failOnce(journal, failing) {
  journal.before = (step) => {
    if (step !== failing) return;
    journal.before = () => {};
    throw new Error('not yet');
  };
}

function sagaOf(saga) {
  @Injectable()
  class Sagas {
    @Saga() saga = saga;
  }
  return Sagas;
}

it('tells the same story in memory and, with two more imports, through Redis', async () => {
  @Module({ imports: [CqrsModule.forRoot(), HeroesModule] })
  class InMemory {}
  const plain = await NestFactory.createApplicationContext(InMemory, { logger: false });
  onCleanup(() => plain.close());
  await plain.get(CommandBus).execute(new KillDragon('H', 'D'));
  await until('it is told', () => plain.get(Journal).steps.length === 3);
  expect(plain.get(Journal).steps).toEqual(STORY);

  const { commands, noted, namespace } = await start();
  await commands.execute(new KillDragon('H', 'D'));
  await noted(3);
  await expectNothingLeft(namespace, 'game', { topic: 'heroes' });
  expect(await noted(3)).toEqual(STORY);
  const [killed, found] = await connect().xrange(`${namespace}:heroes`, '-', '+');
  expect(JSON.parse(found![1].at(-1)!)).toMatchObject({ causationId: `heroes/${killed![0]}` });
});

it.each(STORY.slice(0, 2))('finishes the story in another pod when one is killed at "%s"', async (step) => {
  const namespace = newNamespace();
  const pod = startChild('test/cqrs/fixtures/hanging-pod.ts', { args: [namespace, step] });
  await pod.waitFor('it hangs', ({ hanging }) => hanging);
  await pod.kill();
  const { noted, logs } = await start({ namespace, cqrs: { lease: 500 } });
  expect(await noted(3)).toEqual(STORY);
  expect(logs.filter(({ msg }) => msg.startsWith('Handler failed'))).toEqual([]);
});

it.each([
  ['H killed D', STORY],
  ['drop for H', ['H killed D', ...STORY]],
])('retries the event when "%s" fails', async (step, story) => {
  const { commands, journal, noted } = await start();
  failOnce(journal, step);
  await commands.execute(new KillDragon('H', 'D'));
  expect(await noted(story.length)).toEqual(story);
});

it('retries an event whose handler did not await a publish that failed', async () => {
  let runs = 0;
  @EventsHandler(Clicked)
  class Careless {
    constructor(private readonly eventBus: EventBus) {}

    handle() {
      void this.eventBus.publish(paid('A', ++runs === 1 ? 0.5 : 2));
    }
  }
  const { events, bus } = await start({ providers: [Careless] });
  await events.publish(new Clicked('home'));
  expect((await firstValueFrom(bus.observe(Paid, { from: 'start' }))).event.pence).toBe(2);
});

it('gives receipts and takes publish options, and reports a failed publish that nobody awaits', async () => {
  const { events, get } = await start();
  const first = await events.publish(new Clicked('home'), { businessId: 'one' });
  expect(await events.publish(new Clicked('home'), { businessId: 'one' })).toEqual({ ...first, duplicate: true });
  await expect(events.publishAll([paid('A'), paid('A', 0.5)])).rejects.toMatchObject({ code: 'INVALID_EVENT' });

  const reported = firstValueFrom(get(UnhandledExceptionBus));
  void events.publish(paid('B', 0.5));
  expect(await reported).toMatchObject({ cause: { account: 'B' }, exception: { code: 'INVALID_EVENT' } });
});

it('keeps events without @EventType in memory, for handlers, sagas and subscribers alike', async () => {
  class Local {}
  const seen: string[] = [];
  @EventsHandler(Local, Clicked)
  class Both {
    handle(event) {
      seen.push(`handled ${event.constructor.name}`);
    }
  }
  const saga = sagaOf((events) =>
    events.pipe(
      ofType(Local),
      map(() => new DropItem('L')),
    ),
  );
  const { events, noted } = await start({ providers: [Both, saga] });
  events.pipe(ofType(Local, Clicked)).subscribe((event) => seen.push(`saw ${event.constructor.name}`));
  await events.publishAll([new Clicked('home'), new Local()]);
  expect(await noted(2)).toEqual(['drop for L', 'L found']);
  await until('all are seen', () => seen.length >= 4);
  expect(seen).toEqual(['handled Local', 'saw Local', 'handled Clicked', 'saw Clicked']);
});

it("keeps a saga's memory of earlier events, and revives one that has thrown", async () => {
  let throws = 1;
  const pairs = sagaOf((events) =>
    events.pipe(
      ofType(Paid),
      bufferCount(2),
      map(() => new DropItem('pair')),
    ),
  );
  const brittle = sagaOf((events) =>
    events.pipe(
      ofType(Clicked),
      map(() => {
        if (throws-- > 0) throw new Error('not yet');
        return new DropItem('click');
      }),
    ),
  );
  const { events, noted } = await start({ providers: [pairs, brittle] });
  await events.publishAll([paid('A', 1), paid('A', 2)]);
  await noted(2);
  await events.publish(new Clicked('home'));
  expect(await noted(4)).toEqual(['drop for pair', 'pair found', 'drop for click', 'click found']);
});

it("waits for a delayed saga's command, and retries it, with sagas: 'per-event'", async () => {
  const slow = sagaOf((events) =>
    events.pipe(
      ofType(Clicked),
      delay(30),
      map(() => new DropItem('S')),
    ),
  );
  const { events, journal, noted } = await start({ providers: [slow], cqrs: { sagas: 'per-event' } });
  failOnce(journal, 'drop for S');
  await events.publish(new Clicked('home'));
  expect(await noted(2)).toEqual(['drop for S', 'S found']);
});

it('retries a handler with a group of its own alone', async () => {
  const runs: string[] = [];
  @EventsHandler(Clicked, { scope: Scope.REQUEST })
  class Steady {
    handle() {
      runs.push('steady');
    }
  }
  @ConsumerGroup('mail', { retry: { delay: 5 } })
  @EventsHandler(Clicked)
  class Flaky {
    handle(_, ctx?) {
      runs.push('flaky');
      if (ctx.attempt < 3) throw new Error('not yet');
    }
  }
  const { events, namespace } = await start({ providers: [Steady, Flaky] });
  await events.publish(new Clicked('home'));
  for (const name of ['game', 'mail']) await expectNothingLeft(namespace, name, { topic: 'clicks' });
  expect(runs.toSorted()).toEqual(['flaky', 'flaky', 'flaky', 'steady']);
});

it("passes a subclass to its base class's handler, and serves a module with its own CqrsModule from its init on", async () => {
  class Alarm {}
  @EventType('fire', { topic: 'alarms' })
  class Fire extends Alarm {}
  const heard: object[] = [];
  @EventsHandler(Alarm)
  class Watch {
    constructor(private readonly eventBus: EventBus) {}

    onModuleInit() {
      return this.eventBus.publish(new Fire());
    }

    handle(event) {
      heard.push(event);
    }
  }
  @Module({ imports: [CqrsModule], providers: [Watch] })
  class Feature {}
  const { namespace } = await start({ imports: [Feature] });
  await expectNothingLeft(namespace, 'game', { topic: 'alarms' });
  expect(heard).toStrictEqual([new Fire()]);
});

it('fails the boot for bad options and bad wiring', async () => {
  await expect(start({ cqrs: { group: undefined } })).rejects.toThrow(/StreamBusCqrsModule.*"group"/);
  await expect(start({ cqrs: { concurency: 1 } })).rejects.toThrow(/StreamBusCqrsModule.*concurency/);
  await expect(start({ cqrs: { events: [Date] } })).rejects.toThrow(/"events" was given Date/);
  await expect(start({ providers: [sagaOf(() => 1)] })).rejects.toThrow(/Sagas.saga gives no Observable/);
  await expect(startApp({ imports: [StreamBusCqrsModule.forRoot({ group: 'game' })] })).rejects.toThrow(
    /Import CqrsModule/,
  );
});

it.each([
  ['shared', 1],
  ['per-event', 0],
])("with sagas: '%s', warns %i times that a delayed command can be lost", async (sagas, times) => {
  const warn = jest.spyOn(Logger.prototype, 'warn').mockImplementation(() => {});
  onCleanup(() => warn.mockRestore());
  await start({ cqrs: { sagas } });
  expect(warn.mock.calls.filter(([message]) => message.includes('is lost if the process stops'))).toHaveLength(times);
});
