import type { Group } from '../api.js';
import { Badge, Text, When } from '../parts/basics.js';
import { Event } from '../parts/event.js';
import { ASKED, cursor, Filter, offset, Paged } from '../parts/listing-controls.js';
import { CancelEvent } from '../parts/remedies.js';
import { Table } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href, route } from '../route.js';

export function Retries({ group }: { group: string }) {
  const { error } = route();
  return (
    <>
      <div class="toolbar">
        <Filter fields={{ error: 'Error contains' }} />
      </div>
      <Paged query={useQuery('retries', { group, error, from: offset(), limit: ASKED })}>
        {(retries) => (
          <Table
            rows={retries}
            keyOf={({ ref }) => ref}
            empty={error ? 'No retry matches.' : 'Nothing waits for a retry.'}
            columns={{
              _Event: (event) => <Event event={event} />,
              Error: (retry) => (
                <div class="clamp cause">
                  <Text>{retry.error}</Text>
                </div>
              ),
              Attempts: ({ attempts }) => attempts,
              Due: ({ dueAt }) => <When time={dueAt} />,
              _Actions: (event) => <CancelEvent group={group} event={event} />,
            }}
          />
        )}
      </Paged>
    </>
  );
}

export function Pending({ group }: { group: string }) {
  return (
    <Paged query={useQuery('pending', { group, after: cursor(), limit: ASKED })} cursorOf={({ ref }) => ref}>
      {(entries) => (
        <Table
          rows={entries}
          keyOf={({ ref }) => ref}
          empty="Nothing is pending."
          columns={{
            _Event: (event) => <Event event={event} />,
            Owner: ({ owner }) => <Text>{owner || 'handed back'}</Text>,
            Deliveries: ({ deliveries }) => deliveries,
            _Actions: (event) => <CancelEvent group={group} event={event} />,
          }}
        />
      )}
    </Paged>
  );
}

export function Recent({ group }: { group: string }) {
  return (
    <Paged query={useQuery('recent', { group, from: offset(), limit: ASKED })}>
      {(events) => (
        <Table
          rows={events}
          keyOf={({ ref, at }) => ref + at}
          empty="Nothing has been completed."
          columns={{ _Event: (event) => <Event event={event} />, Completed: ({ at }) => <When time={at} /> }}
        />
      )}
    </Paged>
  );
}

export function Dropped({ group }: { group: string }) {
  return (
    <Paged query={useQuery('dropped', { group, from: offset(), limit: ASKED })}>
      {(events) => (
        <Table
          rows={events}
          keyOf={({ ref, outcome }) => ref + outcome}
          empty="Nothing has been skipped or cancelled."
          columns={{
            _Event: (event) => <Event event={event} />,
            Outcome: ({ outcome }) => <Badge state={outcome} />,
            When: ({ at }) => <When time={at} />,
            _Audit: ({ id }) => <a href={href('audit', { target: `group ${group}`, text: id })}>By whom</a>,
          }}
        />
      )}
    </Paged>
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
