import { plainLines } from '../../src/core/reporting/plain-text.js';
import { plural } from '../../src/core/reporting/plural.js';
import { change, type Projection, readOnly, type Status } from '../api.js';
import { Action } from '../parts/actions.js';
import { Badge, Card, Heading, Listing, Loaded, Problem, Text, When } from '../parts/basics.js';
import { Coverage } from '../parts/coverage.js';
import { Event, nameOf } from '../parts/event.js';
import { PAGE_SIZE } from '../parts/table.js';
import { useQuery } from '../query.js';
import { route } from '../route.js';
import { Generations, RepairForm, ReplayForm } from './job-forms.js';
import { Jobs } from './jobs.js';

export function ProjectionsPage({ status }: { status: Status }) {
  const projections = status.projections.filter(({ name }) => name === (route().name ?? name));
  return (
    <>
      <Heading
        title="Projections"
        note="A replay applies only what a projection lacks. A rebuild applies changed code, and a repair does so for one key."
      />
      {projections.length === 0 && <p class="card empty">No projections.</p>}
      {projections.map((projection) => (
        <ProjectionCard key={projection.name} {...projection} />
      ))}
    </>
  );
}

function ProjectionCard(projection: Projection) {
  const { name, state, version, generation, store, error, streams } = projection;
  return (
    <Card
      title={
        <>
          {name} <Badge state={state} />
          <small class="muted">
            version {version} · generation {generation ?? '–'} · {store}
          </small>
        </>
      }
      aside={<Generations {...projection} />}
    >
      <div class="body">
        {error && (
          <Problem>
            <span>
              Stalled <When time={error.since} />, and after {plural(error.attempts, 'attempt')}:{' '}
              <Text>{error.message}</Text>
            </span>
          </Problem>
        )}
        {error?.event && <StalledEvent name={name} of={error.event} stack={error.stack} />}
        {streams.map((stream) => (
          <Coverage key={stream.stream} {...stream} />
        ))}
        <Skipped name={name} />
        {!readOnly && <ReplayForm {...projection} />}
        {!readOnly && <RepairForm {...projection} />}
      </div>
      <Jobs {...projection} />
    </Card>
  );
}

function StalledEvent({ name, of, stack }: { name: string; of: string; stack: string | undefined }) {
  return (
    <Loaded query={useQuery('event', { ref: of }, 30_000)}>
      {(event) => (
        <div class="toolbar stalled">
          <Event event={event}>{stack && <Listing title="Stack" text={plainLines(stack)} />}</Event>
          <Action
            verb="Skip event"
            look="danger"
            question={`Skip ${nameOf(event)}? ${name} will lack it until a rebuild.`}
            run={async () => {
              await change('skipStalled', { name, ref: of });
              return `Skipped ${nameOf(event)}.`;
            }}
          />
        </div>
      )}
    </Loaded>
  );
}

function Skipped({ name }: { name: string }) {
  return (
    <Loaded query={useQuery('skipped', { name, limit: PAGE_SIZE }, 5_000)}>
      {(events) =>
        events.length > 0 && (
          <>
            <h3>Skipped, and not applied since{events.length === PAGE_SIZE && `: the first ${PAGE_SIZE}`}</h3>
            {events.map((event) => (
              <Event key={event.ref} event={event} />
            ))}
          </>
        )
      }
    </Loaded>
  );
}
