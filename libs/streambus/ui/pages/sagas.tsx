import { plural } from '../../src/core/reporting/plural.js';
import type { Status } from '../api.js';
import { Card, Heading, Tabs, Text, When } from '../parts/basics.js';
import { Findings } from '../parts/findings.js';
import { ASKED, cursor, Paged } from '../parts/listing-controls.js';
import { Table } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href, route } from '../route.js';
import { Deadline, Instance, InstanceBadge } from './saga-instance.js';

const LISTS = { Open: undefined, Stuck: 'stuck', Overdue: 'overdue', 'Not begun': 'waiting' } as const;

export function SagasPage({ status: { sagas = [] } }: { status: Status }) {
  const { name, id } = route();
  const shown = sagas.filter((saga) => saga.name === (name ?? saga.name));
  return (
    <>
      <Heading
        title="Sagas"
        note="Open instances, oldest first. A step that fails is a dead letter of the saga's group."
      />
      {!id && <Findings about={['saga']} name={name} />}
      {shown.length === 0 && <p class="card empty">No sagas.</p>}
      {name && id ? (
        <Instance key={id} saga={name} id={id} />
      ) : (
        shown.map((saga) => <Instances key={saga.name} {...saga} />)
      )}
    </>
  );
}

function Instances({ name, open }: { name: string; open: number }) {
  const [title, only] = Object.entries(LISTS).find(([, list]) => list === route().only) ?? ['Open', undefined];
  const links = Object.entries(LISTS).map(([each, list]) => [each, href('sagas', { name, only: list })]);
  const pager = `after.${name}`;
  const query = useQuery('sagaInstances', { saga: name, only, cursor: cursor(pager), limit: ASKED });
  return (
    <Card title={name} aside={<a href={href('group', { name })}>{plural(open, 'open instance')}</a>}>
      <Tabs
        label={`Instances of ${name}`}
        links={Object.fromEntries(links) as Record<string, string>}
        current={title}
      />
      <Paged name={pager} query={query} cursorOf={(last) => last.cursor}>
        {(instances) => (
          <Table
            rows={instances}
            keyOf={({ id }) => id}
            empty={`No instance is ${title.toLowerCase()}.`}
            columns={{
              Instance: ({ id }) => (
                <a href={href('sagas', { name, id })}>
                  <Text>{id}</Text>
                </a>
              ),
              State: (instance) => <InstanceBadge {...instance} />,
              Started: ({ startedAt }) => <When time={startedAt} />,
              Deadlines: ({ deadlines, stuck }) =>
                deadlines.map((deadline) => (
                  <p key={deadline.name}>
                    <Deadline {...deadline} isHeld={stuck?.deadLetter !== undefined} />
                  </p>
                )),
            }}
          />
        )}
      </Paged>
    </Card>
  );
}
