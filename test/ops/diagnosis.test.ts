import { expect, it } from '@jest/globals';
import { unavailable } from '../../libs/streambus/src/core/archiving/archive-access.js';
import { exactly, roughly } from '../../libs/streambus/src/core/reporting/duration.js';
import { diagnose } from '../../libs/streambus/src/ops/doctor/doctor.js';

const NOW = Date.parse('2026-01-31T09:00Z');
const ago = (ms: number) => new Date(NOW - ms).toISOString();
const DOWN = unavailable('it does not answer').message;
const SAFE = { maxmemory_policy: 'noeviction', aof_enabled: '1', used_memory: '1', maxmemory: '100' };
const ZEROS = { lag: 0, pending: 0, waiting: 0, dead: 0, heldKeys: 0, stuckKeys: 0, lost: 0, oldestAgeMs: 0 };

function found({ group = {}, topic = {}, projection = {}, settings = SAFE as object, ...facts }: any = {}) {
  const status = {
    namespace: 'shop',
    topics: [{ name: 'orders', options: {}, removedOutside: 0, refused: 0, trimmed: 0, firstId: null, ...topic }],
    groups: [{ name: 'billing', topic: 'orders', consumers: 1, flow: null, ...ZEROS, ...group }],
    projections: [{ name: 'revenue', state: 'live', lag: 0, invalid: 0, jobs: [], ...projection }],
  };
  const { findings, verdict } = diagnose({ nowMs: NOW, servers: [{ settings }], status, failed: [], ...facts });
  const wrong = findings.filter(({ level }) => level !== 'ok');
  return { verdict, findings, wrong, causes: wrong.map(({ cause }) => cause) };
}

const failing = (keys: number, ms: number) => new Map([['billing', { keys, error: 'timeout', sinceMs: NOW - ms }]]);
const archived = { options: { archive: true }, archive: { events: 9, lag: 0 } };
const outage = { given: true, outage: DOWN, sinceMs: NOW - 90_000, unrecorded: [] };
const open = { state: 'open', reason: 'Partner down', since: ago(5_000) };
const behind = { lag: 5, oldestAgeMs: 600_000, oldestReadyAgeMs: 600_000 };
const holds = (reader: string) => ({ retentionHeldBy: { reader, id: '0-0' } });

it.each<[string, object, string[]]>([
  ['all is well', {}, []],
  ['one young retry', { group: { waiting: 1 }, failing: failing(1, 500) }, []],
  ['one old retry', { group: { waiting: 1 }, failing: failing(1, 60_000) }, ['failing']],
  ['an outage beside a dead letter', { group: { dead: 1 }, failing: failing(300, 500) }, ['failing', 'dead-letters']],
  ['a backlog beside a dead letter', { group: { dead: 1, heldKeys: 1, ...behind } }, ['behind', 'dead-letters']],
  ['old events behind a dead letter', { group: { dead: 1, waiting: 9, oldestAgeMs: 600_000 } }, ['dead-letters']],
  ['a paused backlog', { group: { paused: true, ...behind }, failing: failing(300, 500) }, ['paused']],
  ['a backlog with no consumer', { group: { consumers: 0, ...behind } }, ['no-consumer']],
  ['a backlog behind a breaker', { group: { flow: open, ...behind }, failing: failing(300, 500) }, ['breaker-open']],
  [
    'a partner and Postgres down',
    { group: { flow: open }, topic: archived, archive: outage },
    ['archive-down', 'breaker-open'],
  ],
  [
    'a breaker that Postgres keeps from probing',
    { group: { flow: { ...open, untried: true } }, topic: archived, archive: outage },
    ['archive-down', 'waits-for-archive'],
  ],
  [
    'a backlog that only the archive has',
    { group: behind, topic: { ...archived, trimmed: 5 }, archive: outage },
    ['archive-down', 'waits-for-archive'],
  ],
  [
    'retention behind an outage',
    { topic: { ...archived, ...holds('the archive') }, archive: outage },
    ['archive-down'],
  ],
  ['retention behind a pause', { group: { paused: true }, topic: holds('group billing') }, ['paused']],
  ['retention behind a slow reader', { topic: holds('projection revenue 3') }, ['retention']],
  ['a tool without the archive', { topic: archived, archive: { given: false, unrecorded: [] } }, ['not-checked']],
  ['a restore', { topic: { ...archived, behindArchive: true } }, ['redis-behind']],
  ['a held tenant', { group: { flow: { ...open, state: 'limited' }, ...behind } }, ['rate-limited']],
  [
    'a rebuild with no process',
    { projection: { state: 'idle', lag: 5, jobs: [{ kind: 'rebuild' }] } },
    ['job-abandoned'],
  ],
  ['a schedule that nobody fires', { firstDueMs: new Map([['orders', NOW - 61_000]]) }, ['schedule-overdue']],
  ['nothing but an audit log', { topic: { name: 'streambus.audit' } }, ['empty']],
  ['a key store that is down', { keysFault: 'down', group: { lost: 1 } }, ['lost', 'keys-down']],
])('judges %s', (_, facts, causes) => {
  expect(found(facts).causes).toEqual(causes);
});

it('gives the time at which the cause began, or none', () => {
  const since = (facts: object) => found(facts).wrong[0]!.since;
  expect(since({ group: { paused: true, pausedAt: ago(3_000), ...behind } })).toBe(ago(3_000));
  expect(since({ topic: { ...archived, ...holds('the archive') }, archive: outage })).toBe(ago(90_000));
  expect(since({ topic: holds('group billing') })).toBeUndefined();
  const services = [
    { name: 'mail', state: 'retired', lastSeen: ago(7_000), readers: [{ kind: 'group', name: 'billing' }] },
  ];
  expect(found({ group: { consumers: 0, ...behind }, services }).wrong).toMatchObject([
    { since: ago(7_000), message: expect.stringContaining('"mail" is retired') },
  ]);
});

it('says that nothing needs attention only if every check ran', () => {
  expect(found().verdict).toBe('Nothing needs attention.');
  expect(found({ settings: {} }).verdict).toBe('Some checks could not run, so more may be wrong.');
  const { findings, wrong } = found({ failed: [{ check: 'projections', error: 'No answer' }] });
  expect(findings.filter(({ check }) => check === 'projections')).toEqual(wrong);
  expect(wrong).toMatchObject([{ level: 'unknown', remedy: 'No answer' }]);
});

it('does not round an interval, nor a day and a half to two', () => {
  expect([exactly(90 * 60_000), exactly(25.5 * 3_600_000), roughly(36 * 3_600_000)]).toEqual([
    '1h 30m',
    '1d 1h 30m',
    '1d 12h',
  ]);
});
