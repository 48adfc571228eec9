import { expect, it } from '@jest/globals';
import { check, type Outcome } from '../../chaos/check/check.js';
import type { Note } from '../../chaos/history.js';

const round = (n: number): Note[] => [
  { what: 'sending', accounts: ['A'], n },
  { what: 'confirmed', accounts: ['A'], n },
];
const start = (n: number, attempt = 1): Note => ({ what: 'start', account: 'A', n, id: `${n}-0`, attempt });
const end = (n: number): Note => ({ what: 'end', account: 'A', n });
const reclaimed: Note = { what: 'reclaimed', id: '2-0', fromPid: 7 };
const stopping: Note = { what: 'stopping', pid: 7 };
const erasure: Note[] = [
  { what: 'erasing', customer: 'c' },
  { what: 'erased', customer: 'c', at: 10 },
];
const read = (since: number, hidden: boolean): Note => ({ what: 'read', customer: 'c', since, hidden });
const draws = (...pairs: [string, number][]) => ({ w: pairs.map(([command, n]) => ({ command, n })) });

async function broken(runs: Note[], changes: Partial<Outcome> = {}) {
  const history = [...round(1), ...round(2), { what: 'drawn', wallet: 'w', command: 'x' } as const, ...runs];
  const { violations } = await check(history, {
    stored: { A: [1, 2] },
    versions: { A: [1, 2] },
    effects: { A: [1, 2] },
    totals: { totals: { A: 3 } },
    wallets: draws(['x', 1]),
    groups: { audit: { settled: 2, left: { gates: 0 } } },
    ...changes,
  });
  return violations.map(({ promise }) => promise);
}

const first = [start(1), end(1)];
const clean = [...first, start(2), end(2)];

it.each<[string, Note[]]>([
  ['a clean run', clean],
  ['a read that began before an erasure had returned', [...clean, ...erasure, read(9, false), read(11, true)]],
  ['a retry', [...first, start(2), { what: 'fail', account: 'A', n: 2 }, start(2, 2), end(2)]],
  ['repeats after a crash', [...clean, { what: 'violence' }, start(1, 2), end(1), { what: 'calm' }, start(2, 2)]],
  ['an attempt that a slow pod lost', [...first, start(2, 2), reclaimed, end(2)]],
])('accepts %s', async (_, runs) => {
  expect(await broken(runs)).toEqual([]);
});

it.each<[string, Note[], string]>([
  ['an event that overtakes', [start(1), start(2), end(1), end(2)], 'order'],
  ['a rate limit that is passed', [...clean, ...Array(61).fill({ what: 'batch', at: 5 })], 'limit'],
  ['a value that outlives its erasure', [...clean, ...erasure, read(11, false)], 'erasure'],
  ['a value that is hidden without an erasure', [...clean, read(1, true)], 'erasure'],
  ['an event that never ends', [...first, start(2)], 'lost'],
  ['an attempt spent by a hand-back', [...first, stopping, start(2), start(2, 2), end(2)], 'attempts'],
  ['a stopped pod that left events to its lease', [...first, stopping, reclaimed, start(2, 2), end(2)], 'attempts'],
])('catches %s', async (_, runs, promise) => {
  expect(await broken(runs)).toEqual([promise]);
});

it.each<[string, Partial<Outcome>, string]>([
  ['a confirmed event missing from the stream', { stored: { A: [1] } }, 'lost'],
  ['an event stored twice', { stored: { A: [1, 2, 2] } }, 'doubled'],
  ['a version given out twice', { versions: { A: [1, 1] } }, 'forked'],
  ['a batch out of order', { shipped: { A: [2, 1] } }, 'order'],
  ['an order that is shipped and refunded', { decisions: { o: ['charge', 'ship', 'close', 'refund'] } }, 'saga'],
  ['an order that never ends', { decisions: { o: ['charge', 'ship'] } }, 'saga'],
  ["a step's event that is published twice", { decisions: { o: ['charge', 'charge', 'ship', 'close'] } }, 'saga'],
  ['a missing effect', { effects: {} }, 'lost'],
  ['a second effect', { effects: { A: [1, 1, 2] } }, 'doubled'],
  ['effects out of order', { effects: { A: [2, 1] } }, 'order'],
  ['a wrong total', { totals: { totals: { A: 5 } } }, 'totals'],
  ['an event settled twice', { groups: { audit: { settled: 3, left: {} } } }, 'settled'],
  ['a gate left shut', { groups: { audit: { settled: 2, left: { gates: 1 } } } }, 'stuck'],
  ['a lost command', { wallets: {} }, 'lost'],
  ['a command stored twice', { wallets: draws(['x', 1], ['x', 2]) }, 'doubled'],
  ['a decision from a stale state', { wallets: draws(['x', 1], ['y', 1]) }, 'aggregate'],
])('catches %s', async (_, changes, promise) => {
  expect(await broken(clean, changes)).toEqual([promise]);
});
