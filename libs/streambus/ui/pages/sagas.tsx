import { plural } from '../../src/core/reporting/plural.js';
import type { Output, Status } from '../api.js';
import { payload } from '../format.js';
import { Badge, Card, Heading, Listing, Loaded, Text, When } from '../parts/basics.js';
import { PAGE_SIZE, Table } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href, route } from '../route.js';

export function SagasPage({ status: { sagas = [] } }: { status: Status }) {
  const { name, id } = route();
  return (
    <>
      <Heading
        title="Sagas"
        note="Open instances, oldest first. A step that fails is a dead letter of the saga's group."
      />
      {sagas.length === 0 && <p class="card empty">No sagas.</p>}
      {name && id ? <Instance saga={name} id={id} /> : sagas.map((saga) => <Instances key={saga.name} {...saga} />)}
    </>
  );
}

function Instances({ name, open }: { name: string; open: number }) {
  return (
    <Card title={name} aside={<a href={href('group', { name })}>{plural(open, 'open instance')}</a>}>
      <Loaded query={useQuery('sagaInstances', { saga: name, limit: PAGE_SIZE })}>
        {(instances) => (
          <Table
            rows={instances}
            keyOf={({ id }) => id}
            empty="No open instances."
            columns={{
              Instance: ({ id }) => (
                <a href={href('sagas', { name, id })}>
                  <Text>{id}</Text>
                </a>
              ),
              Started: ({ startedAt }) => <When time={startedAt} />,
              Deadlines: ({ deadlines }) => <Deadlines of={deadlines} />,
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}

function Deadlines({ of }: { of: Output<'sagaInstance'>['deadlines'] }) {
  return (
    <>
      {of.map(({ name, dueAt, lost }) => (
        <p key={name}>
          <Text>{name}</Text> {lost ?? <When time={dueAt} />}
        </p>
      ))}
    </>
  );
}

function Instance({ saga, id }: { saga: string; id: string }) {
  return (
    <Loaded query={useQuery('sagaInstance', { saga, id })}>
      {({ ended, state, deadlines, steps, unhandled }) => (
        <Card
          title={
            <>
              {saga} <Text>{id}</Text> <Badge state={ended ? 'done' : 'running'} />
            </>
          }
          aside={<a href={href('trace', { topic: `saga.${saga}`, key: id })}>Trace</a>}
        >
          <div class="body">
            <Listing title="State" text={payload(JSON.stringify(state))} />
            <Deadlines of={deadlines} />
          </div>
          <Table
            rows={[...steps, ...unhandled.map((step) => ({ ...step, methods: [], published: [] }))].map(
              (step, place) => ({ place, ...step }),
            )}
            keyOf={({ place }) => String(place)}
            empty="No steps."
            columns={{
              When: ({ at }) => <When time={at} />,
              On: ({ on }) => <Text>{on}</Text>,
              Ran: ({ methods }) => methods.join(', ') || 'no step',
              Published: ({ published }) => <Text>{published.join(', ') || null}</Text>,
            }}
          />
        </Card>
      )}
    </Loaded>
  );
}
