import type { Group } from '../api.js';
import { duration } from '../format.js';
import { Badge, Loaded, Text, When } from '../parts/basics.js';
import { Event } from '../parts/event.js';
import { cursor, Pager } from '../parts/listing-controls.js';
import { CancelEvent } from '../parts/remedies.js';
import { PAGE_SIZE, Table } from '../parts/table.js';
import { useQuery } from '../query.js';

const MOST_RETRIES = 100;

export function Retries({ group }: { group: string }) {
  return (
    <Loaded query={useQuery('retries', { group, limit: MOST_RETRIES })}>
      {(retries) => (
        <>
          <Table
            rows={retries}
            keyOf={({ ref }) => ref}
            empty="Nothing waits for a retry."
            columns={{
              _Event: (event) => <Event event={event} />,
              Error: ({ error }) => <Text>{error}</Text>,
              Attempts: ({ attempts }) => attempts,
              Due: ({ dueAt }) => <When time={dueAt} />,
              _Actions: (event) => <CancelEvent group={group} event={event} />,
            }}
          />
          {retries.length === MOST_RETRIES && <p class="empty">These are the {MOST_RETRIES} that are due first.</p>}
        </>
      )}
    </Loaded>
  );
}

export function Pending({ group }: { group: string }) {
  const query = useQuery('pending', { group, after: cursor(), limit: PAGE_SIZE });
  return (
    <>
      <Loaded query={query}>
        {(entries) => (
          <Table
            rows={entries}
            keyOf={({ ref }) => ref}
            empty="Nothing is pending."
            columns={{
              _Event: (event) => <Event event={event} />,
              Owner: ({ owner }) => <Text>{owner || 'handed back'}</Text>,
              Idle: ({ idleMs }) => duration(idleMs),
              Deliveries: ({ deliveries }) => deliveries,
              _Actions: (event) => <CancelEvent group={group} event={event} />,
            }}
          />
        )}
      </Loaded>
      <Pager next={query.data?.[PAGE_SIZE - 1]?.ref} emptied={query.data?.length === 0} />
    </>
  );
}

export function Recent({ group }: { group: string }) {
  return (
    <Loaded query={useQuery('recent', { group, limit: PAGE_SIZE })}>
      {(events) => (
        <Table
          rows={events}
          keyOf={({ ref, at }) => ref + at}
          empty="Nothing has been completed."
          columns={{ _Event: (event) => <Event event={event} />, Completed: ({ at }) => <When time={at} /> }}
        />
      )}
    </Loaded>
  );
}

export function Dropped({ group }: { group: string }) {
  return (
    <Loaded query={useQuery('dropped', { group, limit: 100 })}>
      {(events) => (
        <Table
          rows={events}
          keyOf={({ ref, outcome }) => ref + outcome}
          empty="Nothing has been skipped or cancelled."
          columns={{
            _Event: (event) => <Event event={event} />,
            Outcome: ({ outcome }) => <Badge state={outcome} />,
            When: ({ at }) => <When time={at} />,
          }}
        />
      )}
    </Loaded>
  );
}

export function Consumers({ rows }: { rows: Group[] }) {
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
