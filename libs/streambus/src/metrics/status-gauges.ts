import { Gauge, type Registry } from 'prom-client';
import type { GroupStatus } from '../ops/groups/group-status.js';
import type { ProjectionStatus } from '../ops/projections/projection-status.js';
import type { RecurringEvent } from '../ops/scheduling/recurring.js';
import type { SagaStatus } from '../ops/sagas/saga-admin.js';
import { ARCHIVE_READER, type TopicStatus } from '../ops/topics/topic-status.js';
import type { BusEnv } from '../redis/bus-env.js';
import { type Status, statusReader } from './status-reader.js';

type Table<Row> = Record<string, [help: string, valueOf: (row: Row) => number | boolean]>;
type Labels<Row> = Record<string, keyof Row>;
type Sample = [labels: Record<string, string>, value: number | boolean];

const GROUP_GAUGES: Table<GroupStatus> = {
  lag: ['Entries that the group has not read.', (row) => row.lag],
  pending: ['Events fetched and not finished.', (row) => row.pending],
  waiting: ['Events that wait for a retry, or behind an earlier one of their key.', (row) => row.waiting],
  dead_letters: ['Dead letters that stand now.', (row) => row.dead],
  lost_events: ['Events lost since the group was created.', (row) => row.lost],
  held_keys: ['Keys held behind a dead letter.', (row) => row.heldKeys],
  stuck_keys: ['Keys that wait for a process that can read their next event.', (row) => row.stuckKeys],
  oldest_age_seconds: ['The age of the oldest unread, pending or waiting event.', (row) => row.oldestAgeMs / 1_000],
  consumers: ['Live processes.', (row) => row.consumers],
  paused: ['1 while the group is paused.', (row) => row.paused],
  rate_limited: ['1 while events wait for the rate limit.', (row) => row.flow?.state === 'limited'],
  backing_off: ['1 while the group is backing off.', (row) => row.flow?.state === 'backing-off'],
  breaker_open: ['1 while the breaker is open.', (row) => row.flow?.state === 'open'],
  flow_since_seconds: [
    'The epoch time since which the group is rate limited, backing off or has its breaker open, or 0.',
    (row) => (row.flow ? Date.parse(row.flow.since) / 1_000 : 0),
  ],
};

const PROJECTION_GAUGES: Table<ProjectionStatus> = {
  lag: ['Entries that the projection has yet to read.', (row) => row.lag],
  stalled: ['1 while the projection cannot get past an event.', (row) => row.state === 'stalled'],
};

const ARCHIVE_GAUGES: Table<TopicStatus> = {
  events: ['Entries that the archive has.', (row) => row.archive!.events],
  lag: ['Entries that are not archived yet.', (row) => row.archive!.lag],
  holds_retention: [
    '1 while retention waits for the archive.',
    (row) => row.retentionHeldBy?.reader === ARCHIVE_READER,
  ],
};

const SAGA_GAUGES: Table<SagaStatus> = {
  open_instances: ['Instances that have begun and not ended.', (row) => row.open],
  oldest_start_seconds: [
    'The epoch time at which the oldest open instance began, or 0.',
    (row) => (row.oldestAt ? Date.parse(row.oldestAt) / 1_000 : 0),
  ],
};

const RECURRING_GAUGES: Table<RecurringEvent> = {
  overdue_seconds: ['How long its next occurrence has been due, or 0.', (row) => row.overdueMs / 1_000],
};

/** Gauges of the whole namespace, read at each scrape. While Redis does not answer they are absent, never stale. */
export function addStatusGauges(registry: Registry, env: BusEnv): void {
  const bus = env.namespace;
  const read = statusReader(env);

  function add(name: string, help: string, labelNames: string[], samplesOf: (status?: Status) => Sample[] | undefined) {
    const gauge = new Gauge({
      name: `streambus_${name}`,
      help,
      labelNames,
      registers: [],
      // Every worker of a cluster reads the same figures, which an AggregatorRegistry would otherwise add up.
      aggregator: name === 'up' ? 'min' : 'max',
      async collect() {
        const samples = samplesOf(await read()) ?? [];
        this.reset();
        for (const [labels, value] of samples) this.set({ bus, ...labels }, Number(value));
      },
    });
    registry.registerMetric(gauge);
  }

  /** `labels` gives, for each label, the field of a row that has its value. */
  function addTable<Row>(prefix: string, table: Table<Row>, rowsOf: (status: Status) => Row[], labels: Labels<Row>) {
    const labelsOf = (row: Row) =>
      Object.fromEntries(Object.entries(labels).map(([label, field]) => [label, String(row[field])]));
    for (const [name, [help, valueOf]] of Object.entries(table)) {
      const samplesOf = (status?: Status) =>
        status && rowsOf(status).map((row): Sample => [labelsOf(row), valueOf(row)]);
      add(`${prefix}_${name}`, help, ['bus', ...Object.keys(labels)], samplesOf);
    }
  }

  add('up', '1 if this scrape could read the status from Redis.', ['bus'], (status) => [[{}, status !== undefined]]);
  add(
    'finding',
    '1 for each finding of "streambus doctor" that is not ok.',
    ['bus', 'level', 'check', 'cause', 'about'],
    (status) =>
      status?.findings.map(({ level, check, cause, about }) => [
        { level, check, cause, about: about ? `${about.kind} ${about.name}` : '' },
        1,
      ]),
  );
  addTable('group', GROUP_GAUGES, ({ groups }) => groups, { group: 'name', topic: 'topic', delivery: 'delivery' });
  addTable('archive', ARCHIVE_GAUGES, ({ archived }) => archived, { topic: 'name' });
  addTable('projection', PROJECTION_GAUGES, ({ projections }) => projections, { projection: 'name' });
  addTable('saga', SAGA_GAUGES, ({ sagas }) => sagas, { saga: 'name' });
  addTable('recurring', RECURRING_GAUGES, ({ recurring }) => recurring, { name: 'name' });
}
