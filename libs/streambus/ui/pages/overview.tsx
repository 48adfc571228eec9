import { exactly, roughly } from '../../src/core/reporting/duration.js';
import { plural } from '../../src/core/reporting/plural.js';
import type { Group, Status } from '../api.js';
import { figure, total } from '../format.js';
import type { Reading } from '../history.js';
import { Badge, Card, Heading, Tiles } from '../parts/basics.js';
import { Charts } from '../parts/charts.js';
import { Findings } from '../parts/findings.js';
import { Table } from '../parts/table.js';
import { href } from '../route.js';

export function stateOfGroup({ paused, consumers, flow }: Group): string {
  if (paused) return 'paused';
  return consumers > 0 ? (flow?.state ?? 'live') : 'idle';
}

export function Overview({ status, readings }: { status: Status; readings: Reading[] }) {
  const { topics, groups, projections } = status;
  return (
    <>
      <Heading
        title="Overview"
        note={`${plural(topics.length, 'topic')}, ${plural(new Set(groups.map(({ name }) => name)).size, 'group')} and ${plural(projections.length, 'projection')}`}
      />
      <Findings />
      <Tiles
        alarming={['Dead letters', 'Held keys']}
        figures={{
          Events: total(topics, 'length'),
          Lag: total(groups, 'lag'),
          Waiting: total(groups, 'waiting'),
          'Dead letters': total(groups, 'dead'),
          'Held keys': total(groups, 'heldKeys'),
          Scheduled: total(topics, 'scheduled'),
        }}
      />
      <Charts readings={readings} />
      <Card title="Groups">
        <GroupTable groups={groups} />
      </Card>
      <Card title="Topics">
        <Table
          rows={topics}
          keyOf={({ name }) => name}
          empty="This namespace holds nothing. Check its name and the address of Redis."
          columns={{
            Topic: ({ name }) => <b>{name}</b>,
            Retention: ({ options: { maxAgeMs, maxLength } }) =>
              [maxAgeMs && exactly(maxAgeMs), maxLength && plural(maxLength, 'event')].filter(Boolean).join(', ') ||
              'keeps all',
            Partitions: ({ partitions }) => partitions,
            Events: ({ length }) => length,
            ...(topics.some(({ archive }) => archive) && {
              Archived: ({ archive }: Status['topics'][number]) => archive?.events ?? '–',
              'Archive lag': ({ archive }: Status['topics'][number]) => archive?.lag ?? '–',
            }),
          }}
        />
      </Card>
      <Card title="Projections">
        <Table
          rows={projections}
          keyOf={({ name }) => name}
          empty="No projections."
          columns={{
            Projection: ({ name }) => <a href={href('projections', { name })}>{name}</a>,
            State: ({ state }) => <Badge state={state} />,
            Version: ({ version }) => version,
            Lag: ({ lag }) => lag,
          }}
        />
      </Card>
    </>
  );
}

export function GroupTable({ groups }: { groups: Group[] }) {
  return (
    <Table
      rows={groups}
      keyOf={({ name, topic }) => `${name} ${topic}`}
      empty="No groups."
      columns={{
        Group: ({ name }) => <a href={href('group', { name })}>{name}</a>,
        Topic: ({ topic }) => topic,
        State: (group) => <Badge state={stateOfGroup(group)} />,
        Consumers: ({ consumers }) => consumers,
        Lag: ({ lag, lagExact }) => (lagExact ? lag : `${figure(lag)}+`),
        Pending: ({ pending }) => pending,
        Waiting: ({ waiting }) => waiting,
        Dead: ({ dead }) => dead,
        Succeeded: ({ succeeded }) => succeeded,
        Oldest: ({ oldestAgeMs, oldestDeadAgeMs = 0 }) =>
          oldestAgeMs + oldestDeadAgeMs > 0 ? roughly(Math.max(oldestAgeMs, oldestDeadAgeMs)) : '–',
      }}
    />
  );
}
