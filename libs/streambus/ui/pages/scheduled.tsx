import { exactly } from '../../src/core/reporting/duration.js';
import { change, type Output, type Status } from '../api.js';
import { figure, total } from '../format.js';
import { Action } from '../parts/actions.js';
import { Heading, Loaded, Tabs, Text, When } from '../parts/basics.js';
import { countDeadlines, deadlineWarning, Event, nameOf } from '../parts/event.js';
import { cursor, Filter, Pager } from '../parts/listing-controls.js';
import { PAGE_SIZE, Table } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href, route } from '../route.js';
import { ChangesCard } from './audit.js';

type Schedule = Output<'scheduled'>['items'][number];

export function ScheduledPage({ status: { topics, recurring = [] } }: { status: Status }) {
  const titles = {
    waiting: `Waiting (${figure(total(topics, 'scheduled'))})`,
    refused: `Refused (${figure(total(topics, 'refused'))})`,
    recurring: `Recurring (${recurring.length})`,
  };
  const state = (['refused', 'recurring'] as const).find((each) => each === route().state) ?? 'waiting';
  const links = Object.fromEntries(
    Object.entries(titles).map(([each, title]) => [title, href('scheduled', { state: each })]),
  );
  return (
    <>
      <Heading
        title="Scheduled"
        note="Events that wait for their time, and those that could not be published when it came."
      />
      <section class="card">
        <Tabs label="State" links={links} current={titles[state]} />
        {state === 'recurring' ? <Recurring series={recurring} /> : <Schedules state={state} />}
      </section>
      <ChangesCard filter={{ target: 'schedules' }} />
    </>
  );
}

function Schedules({ state }: Pick<Schedule, 'state'>) {
  const { search } = route();
  const query = useQuery('scheduled', { state, search, cursor: cursor(), limit: PAGE_SIZE });
  const none = search ? `No ${state} event matches.` : `No ${state} events.`;
  return (
    <>
      <div class="toolbar">
        <Filter fields={{ search: 'A whole type, key or ID' }} />
      </div>
      <Loaded query={query}>
        {(page) => <ScheduleTable rows={page.items} empty={page.cursor ? 'None so far. Next searches on.' : none} />}
      </Loaded>
      <Pager next={query.data?.cursor} emptied={query.data?.items.length === 0 && !query.data.cursor} />
    </>
  );
}

export function ScheduleTable({ rows, empty }: { rows: Schedule[]; empty: string }) {
  const cancel = (event: Schedule) => async (reason: string) => {
    if (await change('cancelSchedule', { id: event.scheduleId }, reason)) return `Cancelled ${nameOf(event)}.`;
    throw new Error(`${nameOf(event)} was no longer scheduled. It may have been published.`);
  };
  return (
    <Table<Schedule>
      rows={rows}
      keyOf={({ scheduleId }) => scheduleId}
      empty={empty}
      columns={{
        _Event: (event) => <Event event={event} />,
        ...(rows.some(({ name }) => name) && { Name: ({ name }) => <Text>{name}</Text> }),
        Due: ({ dueAt }) => <When time={dueAt} />,
        ...(rows.some(({ state }) => state === 'refused') && {
          Reason: ({ type }) =>
            type
              ? 'Its business ID was already published with another payload or key.'
              : 'Its record in Redis is damaged.',
        }),
        _Actions: (event) => (
          <Action
            verb="Cancel event"
            look="danger"
            question={`Cancel ${nameOf(event)}, due at ${event.dueAt}? It will never be published.${deadlineWarning(countDeadlines([event]))}`}
            run={cancel(event)}
          />
        ),
      }}
    />
  );
}

function Recurring({ series }: { series: NonNullable<Status['recurring']> }) {
  const stop =
    ({ name, type, cron, timeZone, everyMs }: (typeof series)[number]) =>
    async (reason: string) => {
      if (await change('stopRepeating', { name, shown: { type, cron, timeZone, everyMs } }, reason))
        return `Stopped ${name}.`;
      throw new Error(`${name} had already been stopped.`);
    };
  return (
    <Table
      rows={series}
      keyOf={({ name }) => name}
      empty="No recurring events."
      columns={{
        Name: ({ name }) => <b>{name}</b>,
        Type: ({ type }) => <Text>{type}</Text>,
        Repeats: ({ cron, timeZone, everyMs }) => (everyMs ? `every ${exactly(everyMs)}` : `${cron} (${timeZone})`),
        Next: ({ nextAt }) => <When time={nextAt} />,
        _Actions: (each) => (
          <Action
            verb="Stop"
            look="danger"
            question={`Stop ${each.name} publishing ${each.type}? It begins again when the application next calls repeat.`}
            run={stop(each)}
          />
        ),
      }}
    />
  );
}
