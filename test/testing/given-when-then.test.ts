import { expect, it } from '@jest/globals';
import { givenAggregate, givenAggregates, givenProjection, handlerContext } from 'nestjs-streambus/testing';
import { Frozen, keysOf, Moved } from '../event-store/fixtures/wallets.js';
import { Account, refunded } from '../event-store/fixtures/account.js';
import { startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';
import { Totals } from './fixtures/totals.js';

const MISMATCH = { code: 'ERR_ASSERTION' };

const refund = (pence) => (account: Account) => {
  if (pence > account.pence) throw new RangeError('too much');
  return [refunded('A', 'R1', pence)];
};

it("checks an aggregate's events, state and refusals", async () => {
  const account = givenAggregate(Account, 'A', [paid('A', 5)]);
  await account.thenState({ pence: 5 });
  await account.when(refund(2)).thenEvents([refunded('A', 'R1', 2)]);
  await account.when(refund(2)).thenState({ pence: 3 });
  await account.when(refund(6)).thenThrows(RangeError);
  await account.when(refund(0.5)).thenThrows({ code: 'INVALID_EVENT' });

  await expect(account.when(refund(2)).thenEvents([refunded('A', 'R1', 3)])).rejects.toMatchObject(MISMATCH);
  await expect(account.when(refund(2)).thenEvents([])).rejects.toMatchObject(MISMATCH);
  await expect(account.when(refund(2)).thenState({ pence: 5 })).rejects.toMatchObject(MISMATCH);
  await expect(account.when(refund(2)).thenThrows(/too much/)).rejects.toMatchObject(MISMATCH);
  await expect(account.when(refund(6)).thenThrows(/other/)).rejects.toMatchObject(MISMATCH);
  await expect(account.when(refund(6)).thenEvents([])).rejects.toThrow('too much');
});

it("does not take a faulty history for the command's failure", async () => {
  const outcome = givenAggregate(Account, 'A', [paid('B')]).when(refund(0));
  await expect(outcome.thenThrows(Error)).rejects.toThrow(/cannot join the history/);
});

it("checks all of a projection's documents", async () => {
  const totals = givenProjection(new Totals(), [paid('A', 1), paid('__proto__', 2)]);
  await totals.when([paid('A', 1), paid('A', 4), refunded('A', 'R1', 1)]).thenDocuments({ A: 5, ['__proto__']: 2 });
  await givenProjection(new Totals()).thenDocuments({});
  const accounts = Array.from({ length: 1001 }, (_, n) => `account-${n}`);
  await givenProjection(new Totals())
    .when(accounts.map((account) => paid(account)))
    .thenDocuments(Object.fromEntries(accounts.map((account) => [account, 1])));

  await expect(totals.thenDocuments({ A: 1 })).rejects.toMatchObject(MISMATCH);
  await expect(totals.when([paid('A', 0.5)]).thenDocuments({})).rejects.toMatchObject({ code: 'INVALID_EVENT' });
  await expect(givenProjection(Totals).thenDocuments({})).rejects.toThrow(/takes an instance/);
});

it('makes the context that a real delivery has', async () => {
  const contexts: any[] = [];
  const { bus, namespace } = await startApp({ providers: [group('billing', {}, (_, ctx) => contexts.push(ctx))] });
  const { id } = await bus.publish(paid('A'));
  await until('it is handled', () => contexts.length);
  const made = handlerContext({ event: paid('A'), namespace, group: 'billing', id });
  expect(made).toEqual(contexts[0]);
  expect(made.idempotencyKey).toBe(contexts[0].idempotencyKey);
});

it('takes any field of the context, and nacks by throwing', () => {
  const signal = AbortSignal.abort();
  expect(handlerContext({ attempt: 3, tx: 'mine', signal })).toMatchObject({ attempt: 3, tx: 'mine', signal });
  expect(handlerContext().signal.aborted).toBe(false);
  expect(() => handlerContext().nack('fatal')).toThrow(expect.objectContaining({ mode: 'fatal' }));
});

it('gives, decides and expects over several keys, by the rules of production', async () => {
  const events = [new Moved('a', -3), new Moved('b', 3)];
  const given = givenAggregates(keysOf('a', 'b'), [new Moved('a', 5)]);
  await given.when(() => events).thenEvents(events);
  await given.when(() => events).thenStates({ from: { pence: 2 }, to: { pence: 3 } });
  await expect(given.when(() => events).thenStates({ to: { pence: 4 } })).rejects.toThrow('deep-equal');
  await expect(given.when(() => events).thenEvents(events.toReversed())).rejects.toThrow('deep-equal');
  await given.when(() => [new Moved('c', 1)]).thenThrows(/was not loaded/);
  await expect(
    givenAggregates(keysOf('a', 'b'), [new Frozen()])
      .when(() => [])
      .thenThrows(Error),
  ).rejects.toThrow('has no key');
});
