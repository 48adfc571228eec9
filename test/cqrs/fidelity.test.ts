import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { AggregateRoot, CqrsModule, EventBus, EventsHandler, ofType, Saga, UnhandledExceptionBus } from '@nestjs/cqrs';
import { EventType } from 'nestjs-streambus';
import { AggregateRepository, StreamBusCqrsModule } from 'nestjs-streambus/cqrs';
import { firstValueFrom, map } from 'rxjs';
import { startApp } from '../support/app.js';

@EventType('moved', { topic: 'accounts' })
class Moved {
  constructor(readonly pence: number) {}
}

class Account extends AggregateRoot {
  pence = 0;
  move(pence: number) {
    if (this.pence + pence < 0) throw new Error('Overdrawn');
    this.apply(new Moved(pence));
  }
  onMoved({ pence }: Moved) {
    this.pence += pence;
  }
}

const start = (providers: any[] = [], cqrs = {}) =>
  startApp({
    providers,
    imports: [
      CqrsModule.forRoot(cqrs),
      StreamBusCqrsModule.forRoot({ group: 'bank', retry: { attempts: 2, delay: 1 } }),
    ],
  });

it('lets only one of two withdrawals commit, and tells the other', async () => {
  const repository = (await start()).get(AggregateRepository);
  const load = () => repository.load('accounts', 'A', new Account());
  const opened = await load();
  for (const pence of [60, 40]) await (opened.move(pence), repository.commit(opened));
  const both = await Promise.all([load(), load()]);
  for (const account of both) account.move(-70);
  const outcomes = await Promise.allSettled([repository.commit(both[0]), both[1].commit()]);
  expect(outcomes).toMatchObject([{ value: [{ version: 3 }] }, { reason: { code: 'VERSION_CONFLICT' } }]);
  const account = await load();
  expect(account.pence).toBe(30);
  account.move(NaN);
  await expect(repository.commit(account)).rejects.toMatchObject({ code: 'INVALID_EVENT' });
});

it("leaves the application's own publisher its members and its events", async () => {
  class Publisher {
    #sent: object[] = [];
    publish(event) {
      this.#sent.push(event);
    }
    sent() {
      return this.#sent;
    }
  }
  const eventBus = (await start([], { eventPublisher: new Publisher() })).get(EventBus);
  await eventBus.publishAll([new Moved(1), { plain: true }]);
  expect(eventBus.publisher).toBeInstanceOf(Publisher);
  expect((eventBus.publisher as Publisher).sent()).toEqual([{ plain: true }]);
});

it("gives UnhandledExceptionBus a handler's last failure, and a saga's under its name", async () => {
  class Plain {}
  let attempts = 0;
  @EventsHandler(Moved)
  class Failing {
    handle() {
      throw new RangeError(`Attempt ${++attempts}`);
    }
  }
  @Injectable()
  class Sagas {
    @Saga() broken = (events) =>
      events.pipe(
        ofType(Plain),
        map(() => JSON.parse('')),
      );
  }
  const { get } = await start([Failing, Sagas]);
  const failureOf = (event) =>
    Promise.all([firstValueFrom(get(UnhandledExceptionBus)), get(EventBus).publish(event)]).then(([info]) => info);
  expect(await failureOf(new Moved(1))).toEqual({ cause: new Moved(1), exception: new RangeError('Attempt 2') });
  expect((await failureOf(new Plain())).cause).toBe('broken');
});
