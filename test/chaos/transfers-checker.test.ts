import { expect, it } from '@jest/globals';
import { check, type Outcome } from '../../chaos/check/check.js';
import type { TransferEntry } from '../../chaos/check/serial-order.js';
import type { Answer, Balance, Note, Seen } from '../../chaos/history.js';

/** Every transfer is from wallet "a" to "b". This is what `decide` sees after `version` of them have moved `pence`. */
const seen = (version: number, pence: number, freezes = 0): Seen => ({
  a: { version, value: 10 - pence },
  b: { version, value: 10 + pence },
  'freeze:a': { version: freezes, value: freezes > 0 },
});
const calling = (call: string, pence: number, command?: string): Note => ({
  what: 'calling',
  call,
  command,
  request: { from: 'a', to: 'b', pence },
});
const deciding = (call: string, saw: Seen): Note => ({ what: 'deciding', call, saw });
const answered = (call: string, answer: Answer): Note => ({ what: 'answered', call, answer });
const moves = (call: string, version: number, pence: number): TransferEntry[] => [
  { id: `${version}-0`, key: 'a', version, call, pence: -pence },
  { id: `${version}-1`, key: 'b', version, call, pence },
];
const receipts = (version: number, duplicate = false) =>
  moves('', version, 0).map(({ id }) => ({ id, version, duplicate }));
/** A whole call, named "y". */
const second = (pence: number, saw: Seen | undefined, answer: Answer, command?: string): Note[] => [
  calling('y', pence, command),
  ...(saw ? [deciding('y', saw)] : []),
  answered('y', answer),
];
const balance = (pence: number, applied = 1, newest = 1): Balance => ({ pence, applied, newest });
const listed = (balances: Record<string, Balance>): Note => ({ what: 'listed', projection: 'p', balances });

/** Call "x" moves 6 pence as command "c". */
const begun = [calling('x', 6, 'c'), deciding('x', seen(0, 0))];
const first = [...begun, answered('x', receipts(1))];
const one = moves('x', 1, 6);
const two = (pence: number) => [...one, ...moves('y', 2, pence)];
const freezing: Note[] = [
  { what: 'calling', call: 'f', request: { wallet: 'a', frozen: true } },
  deciding('f', { 'freeze:a': { version: 0, value: false } }),
];
const frozen: TransferEntry = { id: '1-5', key: 'freeze:a', version: 1, call: 'f', frozen: true };

async function broken(history: Note[], transfers: TransferEntry[], balances: Outcome['balances'] = {}) {
  const others = { stored: {}, ids: {}, uncommitted: [], versions: {}, totals: {}, wallets: {}, groups: {} };
  const { violations } = await check(history, { ...others, transfers, balances });
  return violations.map(({ promise }) => promise);
}

it.each<[string, Note[], TransferEntry[]]>([
  ['a repeat with the first receipts', [...first, ...second(6, undefined, receipts(1, true), 'c')], one],
  ['a twin that decided and lost', [...begun, ...second(6, seen(0, 0), receipts(1, true), 'c')], one],
  ['another input that is turned away', [...first, ...second(1, undefined, 'ID taken', 'c')], one],
  ['an outage that stored nothing', [...first, ...second(1, seen(1, 6), 'outage')], one],
  ['an outage that stored all', [...first, ...second(1, seen(1, 6), 'outage')], two(1)],
  [
    'a stale run before the last',
    [...first, calling('y', 1), deciding('y', seen(0, 0)), deciding('y', seen(1, 6))],
    two(1),
  ],
  ['a refusal for want of money', [...first, ...second(5, seen(1, 6), 'refused')], one],
  ['a refusal for a freeze', [...first, ...freezing, ...second(1, seen(1, 6, 1), 'refused')], [...one, frozen]],
  ['a refusal from before an unconfirmed transfer', [...begun, ...second(11, seen(0, 0), 'refused')], one],
  ['reads with and without a gap', [...first, listed({}), listed({ a: balance(9, 1, 2), b: balance(11, 1, 2) })], one],
])('accepts %s', async (_, history, entries) => {
  expect(await broken(history, entries)).toEqual([]);
});

it.each<[string, Note[], string]>([
  ['a confirmed transfer that is missing', second(1, seen(1, 6), receipts(2)), 'lost'],
  ['a repeat with other receipts', second(6, undefined, receipts(2, true), 'c'), 'receipts'],
  ['a repeat that is not marked', second(6, undefined, receipts(1), 'c'), 'receipts'],
  ['a repeat that is decided again', second(6, seen(1, 6), receipts(1, true), 'c'), 'repeat'],
  ['a repeat that is turned away', second(6, undefined, 'ID taken', 'c'), 'repeat'],
  ['a new ID that is turned away', second(6, undefined, 'ID taken', 'd'), 'repeat'],
  ['another input that gets the receipts', second(1, undefined, receipts(1, true), 'c'), 'repeat'],
  ['a refusal that the rules do not give', second(4, seen(1, 6), 'refused'), 'refusal'],
  ['a refusal on states of two moments', second(5, { ...seen(1, 6), b: seen(0, 0).b! }, 'refused'), 'refusal'],
  ['a refusal on a wrong balance', second(4, seen(1, 7), 'refused'), 'refusal'],
  ['a refusal on a freeze that vanished', second(1, seen(1, 6, 1), 'refused'), 'refusal'],
  ['a refusal from before a receipt', second(11, seen(0, 0), 'refused'), 'stale'],
  ['a read of half a transfer', [listed({ a: balance(4) })], 'sum'],
])('catches %s', async (_, notes, promise) => {
  expect(await broken([...first, ...notes], one)).toEqual([promise]);
});

it.each<[string, Note[], TransferEntry[], string[]]>([
  ['half an append', begun, one.slice(0, 1), ['append']],
  [
    'an append with an entry inside',
    [...begun, ...freezing],
    [one[0]!, frozen, one[1]!],
    ['doubled', 'decision', 'append'],
  ],
  ['an append that nobody decided', first, two(1), ['decision']],
  ['a decision from stale balances', [...first, ...second(1, seen(0, 0), receipts(2))], two(1), ['decision']],
  ['a decision that missed a freeze', [...freezing, ...first], [frozen, ...one], ['decision']],
  ['an overdraft', [...first, ...second(6, seen(1, 6), receipts(2))], two(6), ['append', 'overdraft']],
  ['a command stored twice', [...begun, calling('y', 1, 'c'), deciding('y', seen(1, 6))], two(1), ['doubled']],
  ['a refusal of a stored command', [...begun, ...second(6, seen(1, 6), 'refused', 'c')], one, ['repeat']],
  ['a refusal on a transfer that began later', [...second(5, seen(1, 6), 'refused'), ...first], one, ['refusal']],
])('catches %s', async (_, history, entries, promises) => {
  expect(await broken(history, entries)).toEqual(promises);
});

it('catches a projection that applies an append twice, or ends without one', async () => {
  const twice = listed({ a: balance(-2, 2), b: balance(22, 2) });
  expect(await broken([...first, twice], one)).toEqual(['balance', 'balance']);
  expect(await broken(first, one, { p: {} })).toEqual(['balance', 'balance']);
  expect(await broken(first, one, { p: { a: balance(4), b: balance(16) } })).toEqual([]);
});
