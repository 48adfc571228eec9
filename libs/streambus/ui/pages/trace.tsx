import { useState } from 'preact/hooks';
import { plural } from '../../src/core/reporting/plural.js';
import type { Status } from '../api.js';
import { Card, Heading, Loaded, Text, When } from '../parts/basics.js';
import { PAGE_SIZE } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href, route } from '../route.js';
import { ScheduleTable } from './scheduled.js';
import { Timeline } from './timeline.js';

/** Without a topic it is a search, for anything that a page displays. */
export function TracePage({ status }: { status: Status }) {
  const { topic, key = '' } = route();
  const sought = key.trim();
  const withRetries = new Set(status.groups.flatMap(({ name, waiting }) => (waiting > 0 ? [name] : [])));
  const withDead = new Set(status.groups.flatMap(({ name, dead }) => (dead > 0 ? [name] : [])));
  return (
    <>
      <Heading title="Trace" note="Each event of a key, and what every group and projection has done with it." />
      <div class="traces">
        {topic === undefined && sought !== '' && (
          <>
            {Object.entries(placesNamed(status, sought)).map(([title, link]) => (
              <a key={title} class="notice quiet" href={link}>
                {title}
              </a>
            ))}
            {[...withDead].map((group) => (
              <LettersFound key={group} group={group} error={sought} />
            ))}
            {[...withRetries].map((group) => (
              <RetriesFound key={group} group={group} error={sought} />
            ))}
            {status.sagas?.map(({ name }) => (
              <InstanceFound key={name} saga={name} id={sought} />
            ))}
            {status.topics.some(({ scheduled }) => scheduled > 0) && <SchedulesFound state="waiting" search={sought} />}
            {status.topics.some(({ refused }) => refused > 0) && <SchedulesFound state="refused" search={sought} />}
            {status.topics.map(({ name }) => (
              <EventsFound key={name} topic={name} text={key} />
            ))}
          </>
        )}
        {topic !== undefined && <Timeline topic={topic} text={key} />}
      </div>
    </>
  );
}

/** Links, by title, to whatever has `text` as its name, topic, type or consumer. */
function placesNamed(
  { groups, projections, sagas = [], recurring = [] }: Status,
  text: string,
): Record<string, string> {
  const places: Record<string, string> = {};
  const offer = (names: string[], title: string, link: string) => names.includes(text) && (places[title] = link);
  for (const { name, topic, types, members } of groups) {
    offer([name, topic, ...types, ...members.map((member) => member.name)], `Group ${name}`, href('group', { name }));
  }
  for (const { name, error } of projections) {
    offer([name], `Projection ${name}`, href('projections', { name }));
    if (error?.message.toLowerCase().includes(text.toLowerCase()))
      places[`Projection ${name} is stalled with that in its error.`] = href('projections', { name });
  }
  for (const { name } of sagas) offer([name], `Saga ${name}`, href('sagas', { name }));
  for (const { name, type } of recurring)
    offer([name, type], `Recurring event ${name}`, href('scheduled', { state: 'recurring' }));
  return places;
}

/** One step of the search through a topic. With `before`, it is a later one. */
function EventsFound({ topic, text, before }: { topic: string; text: string; before?: (string | null)[] }) {
  const [goesOn, setGoesOn] = useState(false);
  return (
    <Loaded query={useQuery('search', { topic, text, before }, Infinity)}>
      {({ traces, older, unsearched }) => (
        <>
          {traces.map((each) => (
            <Timeline key={each} topic={topic} text={each} />
          ))}
          {unsearched && (
            <p class="notice warn">
              <Text>{`Of ${topic}, only what Redis has was searched. ${unsearched}`}</Text>
            </p>
          )}
          {traces.length === 0 && !older && !unsearched && (
            <p class="muted absent">
              {topic} has no {before && 'older '}event with the key or ID <Text>{text}</Text>.
            </p>
          )}
          {older && !goesOn && (
            <p class="muted absent">
              {topic} was searched for that business ID back to <When time={older.reachedMs} />.{' '}
              <button onClick={() => setGoesOn(true)}>Search older events</button>
            </p>
          )}
          {older && goesOn && <EventsFound topic={topic} text={text} before={older.before} />}
        </>
      )}
    </Loaded>
  );
}

function InstanceFound({ saga, id }: { saga: string; id: string }) {
  return (
    <Loaded query={useQuery('hasInstance', { saga, id }, 10_000)}>
      {(exists) =>
        exists && (
          <a class="notice quiet" href={href('sagas', { name: saga, id })}>
            <Text>{`Instance ${id} of saga ${saga}`}</Text>
          </a>
        )
      }
    </Loaded>
  );
}

function RetriesFound({ group, error }: { group: string; error: string }) {
  return (
    <Loaded query={useQuery('retries', { group, error, limit: 1 }, 10_000)}>
      {({ length }) =>
        length > 0 && (
          <a class="notice warn" href={href('group', { name: group, tab: 'Retrying', error })}>
            <Text>{`${group} is retrying events with "${error}" in the error.`}</Text>
          </a>
        )
      }
    </Loaded>
  );
}

function LettersFound({ group, error }: { group: string; error: string }) {
  return (
    <Loaded query={useQuery('survey', { group, filter: { error } }, 10_000)}>
      {({ count }) =>
        count > 0 && (
          <a class="notice bad" href={href('group', { name: group, error })}>
            <Text>{`${group} has ${plural(count, 'dead letter')} with "${error}" in the error.`}</Text>
          </a>
        )
      }
    </Loaded>
  );
}

function SchedulesFound({ state, search }: { state: 'waiting' | 'refused'; search: string }) {
  return (
    <Loaded query={useQuery('scheduled', { state, search, limit: PAGE_SIZE }, 10_000)}>
      {({ items, cursor }) =>
        (items.length > 0 || cursor) && (
          <Card
            title={`Scheduled, ${state}`}
            aside={cursor && <a href={href('scheduled', { state, search })}>Search on</a>}
          >
            <ScheduleTable rows={items} empty="None among the first." />
          </Card>
        )
      }
    </Loaded>
  );
}
