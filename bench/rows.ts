import type { ContenderName } from './contenders/contender.js';
import type { Figure } from './figures.js';
import type { Row, Target } from './row.js';
import { consumeOnCluster } from './trials/cluster.js';
import { commands } from './trials/commands.js';
import { consume, consumeAtBest } from './trials/consume.js';
import { delivery } from './trials/delivery.js';
import { latency } from './trials/latency.js';
import { memory } from './trials/memory.js';
import { publish } from './trials/publish.js';
import { rebuild } from './trials/rebuild.js';
import type { Trial } from './trials/trial.js';

// A slower contender gets fewer events, so that each is measured for a second or more and the whole run stays short.
const STREAM = 100_000;
const BULLMQ = 24_000;
const GROUPMQ = 9_000;
const NATS = 45_000;

const RAW_LOOPS = ['raw loop', 'raw, same entries'];
const SPEED: Figure[] = ['rate', 'nodeCpuUs', 'redisCpuUs', 'events'];
const SPEED_OF_PEERS: Figure[] = [...SPEED, 'concurrency'];

/** Rows with the released library as a peer. Each entrant's figures are held against those of its released twin. */
function againstRelease(
  row: Pick<Row, 'name' | 'title' | 'figures'>,
  works: Record<string, [trial: (bus: ContenderName) => Trial, ...targets: Omit<Target, 'of' | 'to'>[]]>,
): Row {
  const named = Object.entries(works);
  return {
    ...row,
    entrants: Object.fromEntries(
      named.flatMap(([name, [trial]]) => [
        [name, trial('bus')],
        [`${name}, released`, trial('release')],
      ]),
    ),
    targets: named.flatMap(([of, [, ...targets]]) =>
      targets.map((target) => ({ ...target, of, to: `${of}, released` })),
    ),
  };
}

const AS_FAST = { figure: 'rate', atLeast: 1 } as const;
const redisCpu = (atMost: number) => ({ figure: 'redisCpuUs', atMost }) as const;

/** Unless a row says otherwise: events of about 200 bytes with distinct keys, an empty handler and default options. */
export function allRows(retailFile: string | undefined): Row[] {
  return [
    {
      name: 'consume',
      title: 'Consume, distinct keys',
      figures: SPEED_OF_PEERS,
      entrants: {
        streambus: consume('bus', { events: STREAM }),
        BullMQ: consumeAtBest('bullmq', { events: BULLMQ }),
        NATS: consumeAtBest('nats', { events: NATS }),
        'raw loop': consume('raw', { events: STREAM }),
      },
      targets: [
        { figure: 'rate', of: 'streambus', to: 'BullMQ', atLeast: 6 },
        { figure: 'rate', of: 'streambus', to: 'NATS' },
      ],
    },
    {
      name: 'keys',
      title: 'Consume, 1,000 keys, two pods',
      figures: SPEED_OF_PEERS,
      entrants: {
        streambus: consume('bus', { events: STREAM, keys: 1_000, pods: 2 }),
        BullMQ: consumeAtBest('bullmq', { events: BULLMQ, keys: 1_000, pods: 2 }),
        GroupMQ: consumeAtBest('groupmq', { events: GROUPMQ, keys: 1_000, pods: 2 }),
      },
      targets: [
        { figure: 'rate', of: 'streambus', to: 'BullMQ', atLeast: 4 },
        { figure: 'rate', of: 'streambus', to: 'GroupMQ', atLeast: 5 },
      ],
    },
    againstRelease(
      { name: 'release', title: 'Today against the release', figures: SPEED },
      {
        consume: [(bus) => consume(bus, { events: STREAM }), AS_FAST, redisCpu(0.6)],
        'three pods': [(bus) => consume(bus, { events: STREAM, pods: 3 }), AS_FAST, redisCpu(0.7)],
        'two pods': [(bus) => consume(bus, { events: STREAM, keys: 1_000, pods: 2 }), AS_FAST, redisCpu(0.7)],
        ...(retailFile && {
          'real orders': [
            (bus) => consume(bus, { events: STREAM / 2, file: retailFile }),
            { figure: 'rate', atLeast: 1.15 },
          ],
        }),
        publishAll: [(bus) => publish(bus, STREAM), AS_FAST, redisCpu(0.8)],
        'publish calls': [(bus) => publish(bus, STREAM, 'each'), AS_FAST, redisCpu(0.8)],
        rebuild: [(bus) => rebuild(bus, STREAM), AS_FAST],
        commands: [(bus) => commands(bus, 600), { figure: 'rate', atLeast: 0.9 }],
      },
    ),
    againstRelease(
      {
        name: 'trickle',
        title: '1,000 events/s against the release',
        figures: ['redisCpuUs', 'nodeCpuUs', 'p50Ms', 'p99Ms'],
      },
      {
        latency: [
          (bus) => latency(bus, 9_000),
          { figure: 'redisCpuUs', atMost: 1.1 },
          { figure: 'p50Ms', atMost: 1 },
          { figure: 'p99Ms', atMost: 1 },
        ],
      },
    ),
    {
      name: 'cluster',
      title: 'Consume on a Cluster of three primaries',
      figures: ['redisCpuUs', 'busiestPercent', 'events'],
      entrants: { 'one stream': consumeOnCluster(STREAM, 1), '12 partitions': consumeOnCluster(STREAM, 12) },
      targets: [{ figure: 'redisCpuUs', of: '12 partitions', to: 'one stream', atMost: 1.3 }],
    },
    {
      name: 'unordered',
      title: 'Consume without order or ledger',
      figures: SPEED,
      entrants: {
        streambus: consume('bus', { events: STREAM, options: { order: 'none', ledger: false } }),
        'raw loop': consume('raw', { events: STREAM }),
        'raw, same entries': consume('raw-same-entries', { events: STREAM }),
      },
      targets: RAW_LOOPS.map((to) => ({ figure: 'rate', of: 'streambus', to, atLeast: 0.6 })),
    },
    {
      name: 'publish',
      title: 'Publish, 500 at a time',
      figures: SPEED,
      entrants: {
        publishAll: publish('bus', STREAM),
        'publish calls': publish('bus', STREAM, 'each'),
        'BullMQ addBulk': publish('bullmq', BULLMQ),
        NATS: publish('nats', NATS),
        'raw pipeline': publish('raw', STREAM),
      },
      targets: [
        { figure: 'rate', of: 'publishAll', to: 'BullMQ addBulk', atLeast: 3 },
        { figure: 'rate', of: 'publish calls', to: 'BullMQ addBulk', atLeast: 3 },
      ],
    },
    {
      name: 'latency',
      title: 'Publish to handler at 1,000 events/s',
      figures: ['p50Ms', 'p99Ms', 'nodeCpuUs', 'redisCpuUs', 'events'],
      entrants: {
        streambus: latency('bus', 9_000),
        BullMQ: latency('bullmq', 9_000, { concurrency: 16 }),
        NATS: latency('nats', 9_000, { concurrency: 256 }),
      },
      targets: [
        { figure: 'p50Ms', of: 'streambus', to: 'BullMQ', atMost: 1 },
        { figure: 'p99Ms', of: 'streambus', to: 'BullMQ', atMost: 1 },
      ],
    },
    {
      name: 'rebuild',
      title: 'Rebuild a counting projection',
      figures: SPEED,
      entrants: {
        streambus: rebuild('bus', STREAM),
        'raw loop': rebuild('raw', STREAM),
        'raw, same entries': rebuild('raw-same-entries', STREAM),
      },
      targets: RAW_LOOPS.map((to) => ({ figure: 'rate', of: 'streambus', to, atLeast: 0.4 })),
    },
    {
      name: 'pods',
      title: 'Handlers of 20 ms',
      figures: SPEED,
      entrants: {
        'one pod': consume('bus', { events: 1_500, handlerMs: 20 }),
        'three pods': consume('bus', { events: 4_500, handlerMs: 20, pods: 3 }),
      },
      targets: [{ figure: 'rate', of: 'three pods', to: 'one pod', atLeast: 2.7 }],
    },
    {
      name: 'classes',
      title: 'Consume in a large application',
      figures: SPEED,
      entrants: {
        'no other classes': consume('bus', { events: STREAM / 2 }),
        '500 classes': consume('bus', { events: STREAM / 2, otherClasses: 500 }),
      },
      targets: [{ figure: 'rate', of: '500 classes', to: 'no other classes', atLeast: 0.9 }],
    },
    {
      name: 'backlog',
      title: 'Consume a large backlog',
      figures: [...SPEED, 'peakMb'],
      entrants: { small: consume('bus', { events: 200_000 }), 'ten times': consume('bus', { events: 2_000_000 }) },
      targets: [
        { figure: 'rate', of: 'ten times', to: 'small', atLeast: 0.85 },
        { figure: 'peakMb', of: 'ten times', to: 'small', atMost: 1.1 },
      ],
    },
    {
      name: 'memory',
      title: 'Redis memory, with index and ledgers',
      figures: ['storedBytes', 'events'],
      entrants: {
        streambus: memory('bus', { events: STREAM / 2 }),
        'streambus, 1,000 keys': memory('bus', { events: STREAM / 2, keys: 1_000 }),
        'BullMQ, waiting': memory('bullmq', { events: STREAM / 2 }),
      },
      targets: [{ figure: 'storedBytes', of: 'streambus', to: 'BullMQ, waiting', atMost: 1 }],
    },
    {
      name: 'scripts',
      title: 'Longest script under load, by SLOWLOG',
      figures: ['longestScriptMs', 'events'],
      entrants: {
        publish: publish('bus', STREAM / 2),
        consume: consume('bus', { events: STREAM / 2 }),
        'consume, two pods': consume('bus', { events: STREAM / 2, keys: 1_000, pods: 2 }),
      },
      targets: ['publish', 'consume', 'consume, two pods'].map((of) => ({ figure: 'longestScriptMs', of, atMost: 10 })),
    },
    {
      name: 'retail',
      title: 'Consume real orders with nested lines',
      figures: SPEED_OF_PEERS,
      entrants: {
        streambus: consume('bus', { events: STREAM, file: retailFile }),
        BullMQ: consumeAtBest('bullmq', { events: BULLMQ / 2, file: retailFile }),
        'raw loop': consume('raw', { events: STREAM, file: retailFile }),
      },
      targets: [{ figure: 'rate', of: 'streambus', to: 'BullMQ' }],
    },
    {
      name: 'groups',
      title: 'Ten groups on one topic, by handler runs',
      figures: SPEED,
      entrants: {
        'one group': consume('bus', { events: STREAM / 2 }),
        'ten groups': consume('bus', { events: STREAM / 10, groups: 10 }),
      },
      targets: [{ figure: 'rate', of: 'ten groups', to: 'one group' }],
    },
    {
      name: 'postgres',
      title: 'Rebuild into Postgres, without fsync',
      figures: SPEED,
      entrants: { Postgres: rebuild('bus', STREAM / 2, 'postgres'), Redis: rebuild('bus', STREAM / 2) },
      targets: [{ figure: 'rate', of: 'Postgres', to: 'Redis' }],
    },
    {
      name: 'noack',
      title: 'At most once against at least once',
      figures: ['rate', 'nodeCpuUs', 'redisCpuUs', 'p95Ms', 'handledPercent', 'missing', 'repeated'],
      entrants: {
        acknowledged: delivery('at-least-once', STREAM / 2),
        'at most once': delivery('at-most-once', STREAM / 2),
      },
      targets: [{ figure: 'rate', of: 'at most once', to: 'acknowledged' }],
    },
  ];
}
