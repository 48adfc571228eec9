import { expect, it } from '@jest/globals';
import { BusAdmin, EventStore } from 'nestjs-streambus';
import { startApp } from '../support/app.js';
import { Clicked, Paid } from '../support/events.js';
import { seeded } from '../support/random.js';
import { linesOf, startArchived } from './fixtures/archived.js';

function randomCalls(seed: number) {
  const { below, chance, pick } = seeded(seed);
  const payment = (account = pick(['A', 'B', 'C'])) =>
    new Paid({
      account,
      paymentId: chance(0.1) ? `shared ${below(5)}` : `${account} ${below(60)}`,
      pence: chance(0.9) ? 1 : 2,
    });
  const some = (make) => Array.from({ length: 1 + below(3) }, () => make());
  const kinds = [
    (event = payment()) =>
      ({ bus }) =>
        bus.publish(event),
    (events = some(payment)) =>
      ({ bus }) =>
        bus.publishAll(events),
    (event = new Clicked(`/${below(9)}`)) =>
      ({ bus }) =>
        bus.publish(event, { unique: '1h' }),
    (
        key = pick(['A', 'B', 'C', `new ${below(9)}`]),
        events = some(() => payment(key)),
        expectedVersion = pick(['any', 0, below(4), below(30)]),
      ) =>
      ({ get }) =>
        get(EventStore).append('payments', key, events, { expectedVersion }),
  ];
  return Array.from({ length: 12 }, () => Array.from({ length: 1 + below(30) }, () => pick(kinds)()));
}

async function outcomesOn(app, rounds) {
  const outcomes: unknown[] = [];
  const essence = (receipts) => [receipts].flat().map(({ version, duplicate }) => ({ version, duplicate }));
  const failure = ({ code, actual }) => ({ code, actual });
  // Each topic has its record by then, so that no call waits for that while a later one goes ahead.
  await app.get(EventStore).append('payments', 'first', [new Paid({ account: 'first', paymentId: 'first', pence: 1 })]);
  for (const calls of rounds) outcomes.push(await Promise.all(calls.map((call) => call(app).then(essence, failure))));
  const stored = (await linesOf(app.get(BusAdmin))).map((line) => JSON.parse(line));
  return { outcomes, stored: stored.map(({ key, version, data }) => ({ key, version, data })) };
}

// Redis has these rules in lua/publishing/append.lua, and the archive in core/archiving/commit-plan.ts.
it.each([1, 2, 3, 4, 5])('answers concurrent calls as a topic without an archive does, with seed %i', async (seed) => {
  const plain = await outcomesOn(await startApp(), randomCalls(seed));
  expect(await outcomesOn(await startArchived({ topics: {} }), randomCalls(seed))).toEqual(plain);
  expect(JSON.stringify(plain.outcomes)).toMatch(
    /^(?=.*VERSION_CONFLICT)(?=.*DUPLICATE_CONFLICT)(?=.*"duplicate":true)/,
  );
});
