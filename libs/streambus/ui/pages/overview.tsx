import { some } from '../../src/core/wording.js';
import type { Group, Status } from '../api.js';
import { duration, figure, total } from '../format.js';
import type { Sample } from '../history.js';
import { Badge, Card, Heading, Tiles } from '../parts/basics.js';
import { Charts } from '../parts/charts.js';
import { Table } from '../parts/table.js';
import { href } from '../route.js';

export function stateOfGroup({ paused, consumers, flow }: Group): string {
  if (paused) return 'paused';
  return consumers > 0 ? (flow?.state ?? 'live') : 'idle';
}

export function Overview({ status, history }: { status: Status; history: Sample[] }) {
  const { topics, groups, projections } = status;
  return (
    <>
      <Heading
        title="Overview"
        note={`${some(topics.length, 'topic')}, ${some(new Set(groups.map(({ name }) => name)).size, 'group')} and ${some(projections.length, 'projection')}`}
      />
      {[...concerns(status)].map(({ tone, text, link }) => (
        <a key={text} class={`notice ${tone}`} href={link}>
          {text} <span aria-hidden="true">→</span>
        </a>
      ))}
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
      <Charts history={history} />
      <Card title="Groups">
        <GroupTable groups={groups} />
      </Card>
      <div class="pair">
        <Card title="Topics">
          <Table
            rows={topics}
            keyOf={({ name }) => name}
            empty="This namespace holds nothing. Check its name and the address of Redis."
            columns={{
              Topic: ({ name }) => <b>{name}</b>,
              Retention: ({ options: { maxAgeMs, maxLength } }) =>
                [maxAgeMs && duration(maxAgeMs), maxLength && some(maxLength, 'event')].filter(Boolean).join(', ') ||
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
              Projection: ({ name }) => <a href={href('projections')}>{name}</a>,
              State: ({ state }) => <Badge state={state} />,
              Version: ({ version }) => version,
              Lag: ({ lag }) => lag,
            }}
          />
        </Card>
      </div>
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
        Oldest: ({ oldestAgeMs }) => (oldestAgeMs > 0 ? duration(oldestAgeMs) : '–'),
      }}
    />
  );
}

function* concerns({ topics, groups, projections }: Status): Generator<{ tone: string; text: string; link: string }> {
  for (const { name, topic, heldKeys, stuckKeys, lost, lag, consumers } of groups) {
    const [subject, link] = [`${name} on ${topic}`, href('doctor')];
    if (heldKeys > 0) {
      const text = `${subject} holds ${some(heldKeys, 'key')} behind dead letters.`;
      yield { tone: 'bad', text, link: href('group', { name, tab: 'Held keys' }) };
    }
    if (lost > 0) yield { tone: 'bad', text: `${subject} has lost ${some(lost, 'event')}.`, link };
    if (stuckKeys > 0)
      yield { tone: 'warn', text: `${subject} waits for a process that knows a type or schema.`, link };
    if (lag > 0 && consumers === 0) yield { tone: 'warn', text: `${subject} has work and no consumer.`, link };
  }
  for (const { name, error } of projections) {
    if (error) yield { tone: 'bad', text: `${name} is stalled.`, link: href('projections') };
  }
  for (const { name, retentionHeldBy: hold } of topics) {
    if (hold)
      yield { tone: 'warn', text: `Retention of ${name} is held back by ${hold.reader}.`, link: href('doctor') };
  }
}
