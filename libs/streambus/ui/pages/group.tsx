import { change, type Group, type Status, useQuery } from '../api.js';
import { duration, total } from '../format.js';
import type { Sample } from '../history.js';
import { Action } from '../parts/actions.js';
import { Badge, Card, Heading, KeyLink, Loaded, Problem, Tabs, Text, Tiles, When } from '../parts/basics.js';
import { Charts } from '../parts/charts.js';
import { CancelEvent } from '../parts/remedies.js';
import { PAGE_SIZE, Table, usePages } from '../parts/table.js';
import { href, type Route } from '../route.js';
import { DeadLetters } from './dead-letters.js';
import { GroupTable, stateOfGroup } from './overview.js';

export function GroupPage({ status, history, route }: { status: Status; history: Sample[]; route: Route }) {
  const rows = status.groups.filter(({ name }) => name === route.name);
  const [first] = rows;
  if (!first) return <Problem>This namespace has no such group.</Problem>;
  const { name, paused, delivery, order, flow } = first;
  const tabs = {
    'Dead letters': <DeadLetters key="all" group={name} count={total(rows, 'dead')} />,
    'Held keys': <DeadLetters key="holding" group={name} count={total(rows, 'heldKeys')} holding />,
    Pending: <Pending group={name} />,
    'Recently completed': <Recent group={name} />,
    Consumers: <Consumers rows={rows} />,
  };
  const [tab, content] = Object.entries(tabs).find(([title]) => title === route.tab) ?? Object.entries(tabs)[0]!;
  const links = Object.fromEntries(Object.keys(tabs).map((title) => [title, href('group', { name, tab: title })]));
  const toggle = async () => {
    await change(paused ? 'resume' : 'pause', { group: name });
    return `${paused ? 'Resumed' : 'Paused'} ${name}.`;
  };
  const closeBreaker = async () => {
    await change('closeBreaker', { group: name });
    return `Closed the breaker of ${name}.`;
  };
  const types = rows.flatMap((row) => row.types).join(', ');
  return (
    <>
      <Heading title={name} note={`${delivery}, ${order === 'key' ? 'in key order' : 'unordered'} · ${types}`}>
        <Badge state={stateOfGroup(first)} />
        <Action run={toggle} confirm={paused ? undefined : `Stop ${name} on every pod? Running handlers finish.`}>
          {paused ? 'Resume' : 'Pause'}
        </Action>
        {flow?.state === 'open' && <Action run={closeBreaker}>Close breaker</Action>}
      </Heading>
      {flow && <Problem>{`${name} is ${flow.state} since ${flow.since}: ${flow.reason}`}</Problem>}
      <Tiles
        alarming={['Dead letters', 'Lost']}
        figures={{
          Received: total(rows, 'received'),
          Succeeded: total(rows, 'succeeded'),
          Duplicates: total(rows, 'duplicates'),
          'Failed attempts': total(rows, 'failed'),
          'Dead letters': total(rows, 'dead'),
          Lost: total(rows, 'lost'),
        }}
      />
      <Charts history={history} group={name} />
      {rows.length > 1 && (
        <Card title="By topic">
          <GroupTable groups={rows} />
        </Card>
      )}
      <section class="card">
        <Tabs label="Lists" links={links} current={tab} />
        {content}
      </section>
    </>
  );
}

function Pending({ group }: { group: string }) {
  const { cursor, pager } = usePages();
  return (
    <Loaded query={useQuery('pending', { group, after: cursor, limit: PAGE_SIZE }, 2_000)}>
      {(entries) => (
        <>
          <Table
            rows={entries}
            keyOf={({ ref }) => ref}
            empty="Nothing is pending."
            columns={{
              Event: ({ ref }) => <code>{ref}</code>,
              Owner: ({ owner }) => <Text>{owner || 'handed back'}</Text>,
              Idle: ({ idleMs }) => duration(idleMs),
              Deliveries: ({ deliveries }) => deliveries,
              _Actions: ({ ref }) => <CancelEvent group={group} event={ref} />,
            }}
          />
          {pager(entries[PAGE_SIZE - 1]?.ref)}
        </>
      )}
    </Loaded>
  );
}

function Recent({ group }: { group: string }) {
  return (
    <Loaded query={useQuery('recent', { group, limit: PAGE_SIZE }, 2_000)}>
      {(events) => (
        <Table
          rows={events}
          keyOf={({ ref, at }) => ref + at}
          empty="Nothing has been completed."
          columns={{
            Event: ({ ref }) => <code>{ref}</code>,
            Type: ({ type }) => <Text>{type}</Text>,
            Key: ({ topic, key }) => <KeyLink topic={topic} text={key} />,
            'Business ID': ({ businessId }) => <Text>{businessId}</Text>,
            Completed: ({ at }) => <When time={at} />,
          }}
        />
      )}
    </Loaded>
  );
}

function Consumers({ rows }: { rows: Group[] }) {
  return (
    <Table
      rows={rows.flatMap(({ topic, members }) => members.map((member) => ({ topic, ...member })))}
      keyOf={({ topic, partition, name }) => `${topic} ${partition} ${name}`}
      empty="No process runs this group."
      columns={{
        Consumer: ({ name }) => <Text>{name}</Text>,
        State: ({ live }) => <Badge state={live ? 'live' : 'silent'} />,
        Topic: ({ topic }) => topic,
        Partition: ({ partition }) => partition,
        Pending: ({ pending }) => pending,
      }}
    />
  );
}
