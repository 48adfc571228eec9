import { expect, it } from '@jest/globals';
import { check, type Outcome } from '../../chaos/check/check.js';
import type { Note } from '../../chaos/history.js';

const round = (n: number): Note[] => [
  { what: 'sending', accounts: ['A'], n },
  { what: 'confirmed', accounts: ['A'], n, ids: [`${n}-0`] },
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
const loading: Note = { what: 'loading', pid: 7, wallet: 'w' };
const loaded = (version: number, last?: string, draws = version): Note => ({
  what: 'loaded',
  pid: 7,
  wallet: 'w',
  version,
  draws,
  last,
});
const drawn = (command: string, version: number): Note => ({ what: 'drawn', wallet: 'w', command, version });
const observed = (n: number, id = `${n}-0`): Note => ({ what: 'observed', pid: 7, account: 'A', n, id });
const fed = (n: number): Note => ({ what: 'fed', pid: 7, account: 'A', n, id: `${n}-0` });
const audited = (n: number): Note => ({ what: 'audited', wallet: 'w', n });
const heard = (pid: number): Note => ({ what: 'heard', pid, notice: 1 });
const saw = (reader: string, id: string): Note => ({ what: 'saw', reader, account: 'A', n: 2, id });
const reminder = (n: number, ...fates: ('cancelled' | 'perhaps cancelled')[]): Note[] =>
  ['scheduled' as const, ...fates].map((what) => ({ what, reminder: n }));
const errands = {
  imports: { h1: [1, 2, 3] },
  reminders: [1],
  ticks: { dueAt: [10, 20], everyMs: 10 },
  letters: { committed: [1, 2], published: [1, 2] },
};
const ticks = (...dueAt: number[]) => ({ errands: { ...errands, ticks: { dueAt, everyMs: 10 } } });
const letters = (...published: number[]) => ({ errands: { ...errands, letters: { committed: [1, 2], published } } });

async function broken(runs: Note[], changes: Partial<Outcome> = {}) {
  const history = [
    ...round(1),
    ...round(2),
    { what: 'drawn', wallet: 'w', command: 'x', version: 1 } as const,
    audited(1),
    ...runs,
  ];
  const { violations } = await check(history, {
    stored: { A: [1, 2] },
    ids: { A: ['1-0', '2-0'] },
    uncommitted: [],
    errands,
    versions: { A: [1, 2] },
    effects: { A: [1, 2] },
    totals: { totals: { A: 3 } },
    wallets: draws(['x', 1]),
    transfers: [],
    balances: {},
    groups: { audit: { settled: 2, left: { gates: 0 } } },
    ...changes,
  });
  return violations.map(({ promise }) => promise);
}

const batches = (count: number, at: number): Note[] => Array(count).fill({ what: 'batch', at });
const loss: Note = { what: 'loss', from: 10, to: 20, times: 1 };
const first = [start(1), end(1)];
const clean = [...first, start(2), end(2)];

it.each<[string, Note[]]>([
  ['a clean run', clean],
  ['a read that began before an erasure had returned', [...clean, ...erasure, read(9, false), read(11, true)]],
  ['a retry', [...first, start(2), { what: 'fail', account: 'A', n: 2 }, start(2, 2), end(2)]],
  ['repeats after a crash', [...clean, { what: 'violence' }, start(1, 2), end(1), { what: 'calm' }, start(2, 2)]],
  ['an attempt that a slow pod lost', [...first, start(2, 2), reclaimed, end(2)]],
  [
    'readers that saw what is stored',
    [...clean, saw('totals', '2-0'), observed(1), observed(2), loading, loaded(1, 'x')],
  ],
  ['a feed beside an observer, and a broadcast in two pods', [...clean, observed(1), fed(1), heard(7), heard(8)]],
  ['a rate limit that a loss has reset', [...clean, ...batches(60, 5), loss, ...batches(60, 25)]],
  ['schedules that fired or were cancelled', [...clean, ...reminder(1), ...reminder(2, 'cancelled')]],
  [
    'cancels with an unknown outcome',
    [...clean, ...reminder(1, 'perhaps cancelled'), ...reminder(2, 'perhaps cancelled')],
  ],
])('accepts %s', async (_, runs) => {
  expect(await broken(runs)).toEqual([]);
});

it.each<[string, Note[], string]>([
  ['an event that overtakes', [start(1), start(2), end(1), end(2)], 'order'],
  ['a rate limit that is passed', [...clean, ...batches(61, 5)], 'limit'],
  ['a rate limit that is passed just before a loss', [...clean, ...batches(61, 5), loss], 'limit'],
  ['a rate limit that is passed just after a loss', [...clean, loss, ...batches(61, 25)], 'limit'],
  ['a rate limit that is passed twice in one loss', [...clean, ...batches(60, 5), loss, ...batches(61, 15)], 'limit'],
  ['a value that outlives its erasure', [...clean, ...erasure, read(11, false)], 'erasure'],
  ['a value that is hidden without an erasure', [...clean, read(1, true)], 'erasure'],
  ['an event that never ends', [...first, start(2)], 'lost'],
  ['an attempt spent by a hand-back', [...first, stopping, start(2), start(2, 2), end(2)], 'attempts'],
  ['a stopped pod that left events to its lease', [...first, stopping, reclaimed, start(2, 2), end(2)], 'attempts'],
  [
    'a receipt whose event was stored anew',
    [...clean, { what: 'confirmed', accounts: ['A'], n: 2, ids: ['1-5'] }],
    'lost',
  ],
  [
    'a run of an event that vanished',
    [...clean, { what: 'start', account: 'A', n: 2, id: '1-5', attempt: 1 }],
    'vanished',
  ],
  ['a projection that saw an event that vanished', [...clean, saw('totals', '1-5')], 'vanished'],
  ['an observer that saw an event that vanished', [...clean, observed(2, '1-5')], 'vanished'],
  ['an observer that gets an event twice', [...clean, observed(1), observed(1)], 'observer'],
  ['a feed that goes back', [...clean, fed(2), fed(1)], 'observer'],
  ['a broadcast that is heard twice', [...clean, heard(7), heard(7)], 'doubled'],
  ['a draw that overtakes', [...clean, audited(3)], 'order'],
  ['a draw that is never handled', [...clean, drawn('x', 2)], 'lost'],
  ['a load that saw a draw that vanished', [...clean, loading, loaded(1, 'y')], 'vanished'],
  ['a load that gives less than was acknowledged', [...clean, loading, loaded(0)], 'stale'],
  ['a load whose state is not that of its version', [...clean, loading, loaded(1, 'x', 0)], 'aggregate'],
  ['a schedule that is lost', [...clean, ...reminder(2)], 'schedule'],
  ['a cancelled schedule that fires', [...clean, ...reminder(1, 'cancelled')], 'schedule'],
  ['an error that no outage explains', [...clean, { what: 'failed', call: 'an order', error: 'TypeError' }], 'error'],
])('catches %s', async (_, runs, promise) => {
  expect(await broken(runs)).toEqual([promise]);
});

it('lets a failover without an archive take back only an unconfirmed event that was then stored again', async () => {
  const readsUnconfirmed = true;
  const receipt: Note = { what: 'confirmed', accounts: ['A'], n: 2, ids: ['0-5'] };
  expect(await broken([...clean, saw('totals', '0-5')], { readsUnconfirmed })).toEqual([]);
  expect(await broken([...clean, saw('totals', '0-5')])).toEqual(['vanished']);
  expect(await broken([...clean, saw('totals', '9-0')], { readsUnconfirmed })).toEqual(['vanished']);
  expect(await broken([...clean, receipt], { readsUnconfirmed })).toEqual(['lost']);
});

it.each<[string, Partial<Outcome>, string]>([
  ['a confirmed event missing from the stream', { stored: { A: [1] } }, 'lost'],
  ['an event stored twice', { stored: { A: [1, 2, 2] } }, 'doubled'],
  ['a version given out twice', { versions: { A: [1, 1] } }, 'forked'],
  ['a batch out of order', { shipped: { A: [2, 1] } }, 'order'],
  ['an order that is shipped and refunded', { decisions: { o: ['charge', 'ship', 'close', 'refund'] } }, 'saga'],
  [
    'an order that is refunded though it was shipped in time',
    { decisions: { o: ['charge', 'ship', 'refund'] }, storedAt: { 'charged o': 1_000, 'shipped o': 3_999 } },
    'saga',
  ],
  [
    'an order that is closed though it was shipped late',
    { decisions: { o: ['charge', 'ship', 'close'] }, storedAt: { 'charged o': 1_000, 'shipped o': 4_000 } },
    'saga',
  ],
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
  ['an entry that only Redis has', { uncommitted: ['payments 3-0'] }, 'uncommitted'],
  ['a line that is imported twice', { errands: { ...errands, imports: { h1: [1, 2, 2, 3] } } }, 'import'],
  ['a schedule that fires twice', { errands: { ...errands, reminders: [1, 1] } }, 'schedule'],
  ['an occurrence that is missed', ticks(10, 30), 'schedule'],
  ['an occurrence that comes twice', ticks(10, 10, 20), 'schedule'],
  ['an outbox row that is lost', letters(1), 'outbox'],
  ['an outbox row that is published twice', letters(1, 2, 2), 'outbox'],
  ['outbox rows out of order', letters(2, 1), 'outbox'],
])('catches %s', async (_, changes, promise) => {
  expect(await broken(clean, changes)).toEqual([promise]);
});

it('holds a load only to what was acknowledged before it began', async () => {
  const wallets = draws(['x', 1], ['y', 2]);
  const before = [...clean, audited(2)];
  expect(await broken([...before, loading, drawn('y', 2), loaded(1, 'x')], { wallets })).toEqual([]);
  expect(await broken([...before, drawn('y', 2), loading, loaded(1, 'x')], { wallets })).toEqual(['stale']);
  expect(await broken([...before, loading, loaded(2, 'y'), loading, loaded(1, 'x')], { wallets })).toEqual(['stale']);
});

it('catches a version that was confirmed to two commands', async () => {
  expect(await broken([...clean, drawn('y', 1)], { wallets: draws(['x', 1], ['y', 2]) })).toEqual(['forked']);
});
