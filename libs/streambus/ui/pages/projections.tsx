import type { ComponentChildren } from 'preact';
import { plainLines } from '../../src/core/reporting/plain-text.js';
import { plural } from '../../src/core/reporting/plural.js';
import { change, type Projection, readOnly, type Status } from '../api.js';
import { Action } from '../parts/actions.js';
import { Badge, Card, Disclosure, Heading, Listing, Loaded } from '../parts/basics.js';
import { Coverage } from '../parts/coverage.js';
import { Event, nameOf } from '../parts/event.js';
import { Findings } from '../parts/findings.js';
import { ASKED, offset, Paged } from '../parts/listing-controls.js';
import { useQuery } from '../query.js';
import { route } from '../route.js';
import { Changes } from './audit.js';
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
        <Findings about={['projection']} name={name} />
        {error?.event && <StalledEvent name={name} of={error.event} stack={error.stack} />}
        {streams.map((stream) => (
          <Coverage key={stream.stream} {...stream} />
        ))}
        {streams.some(({ skipped }) => skipped) && <Skipped name={name} />}
        {!readOnly && <ReplayForm {...projection} />}
        {!readOnly && projection.repairable && <RepairForm {...projection} />}
        <Disclosure id={`changes.${name}`} summary="Changes by operators">
          <Changes name={`changes.${name}`} filter={{ target: `projection ${name}` }} />
        </Disclosure>
      </div>
      <Jobs {...projection} />
    </Card>
  );
}

function StalledEvent({ name, of, stack }: { name: string; of: string; stack: string | undefined }) {
  return (
    <Loaded query={useQuery('skipPlan', { name, ref: of }, 5_000)}>
      {({ events, trimmed }) => {
        const skip = (verb: string, what: string, then: string) => (
          <Action
            verb={verb}
            look="danger"
            question={`Skip ${what}? ${then}`}
            run={async (reason) => {
              await change('skipStalled', { name, ref: of, shown: events }, reason);
              return `Skipped ${what}.`;
            }}
          />
        );
        if (!trimmed) return <Failing {...{ name, of, stack, events, skip }} />;
        const what = `all ${plural(events, 'event')} that ${of.split('/')[0]} no longer has`;
        return (
          <div class="toolbar stalled">
            <span>It lacks {what}.</span>
            {skip(
              'Skip trimmed history',
              what,
              `They are left out of ${name} for good, and its totals will be too low.`,
            )}
          </div>
        );
      }}
    </Loaded>
  );
}

interface FailingProps {
  name: string;
  of: string;
  stack: string | undefined;
  events: number;
  skip: (verb: string, what: string, then: string) => ComponentChildren;
}

function Failing({ name, of, stack, events, skip }: FailingProps) {
  const others = events > 1 ? `, and the ${plural(events - 1, 'other event')} of its append` : '';
  return (
    <Loaded query={useQuery('event', { ref: of }, 30_000)}>
      {(event) => (
        <div class="toolbar stalled">
          <Event event={event}>{stack && <Listing title="Stack" text={plainLines(stack)} />}</Event>
          {skip('Skip event', nameOf(event) + others, `${name} will lack ${others ? 'them' : 'it'} until a rebuild.`)}
        </div>
      )}
    </Loaded>
  );
}

function Skipped({ name }: { name: string }) {
  const pager = `skipped.${name}`;
  return (
    <>
      <h3>Skipped, and not applied since</h3>
      <Paged name={pager} query={useQuery('skipped', { name, from: offset(pager), limit: ASKED }, 5_000)}>
        {(events) =>
          events.length === 0 ? (
            <p class="muted">Only events that have been trimmed.</p>
          ) : (
            events.map((event) => <Event key={event.ref} event={event} />)
          )
        }
      </Paged>
    </>
  );
}
