import { plural } from '../../src/core/reporting/plural.js';
import type { Status } from '../api.js';
import { Card, Heading, Loaded, Text } from '../parts/basics.js';
import { PAGE_SIZE } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href, route } from '../route.js';
import { ScheduleTable } from './scheduled.js';
import { Timeline } from './timeline.js';

/** Without a topic it is a search, for anything that a page displays. */
export function TracePage({ status }: { status: Status }) {
  const { topic, key = '' } = route();
  const sought = key.trim();
  const topics = topic === undefined ? status.topics.map(({ name }) => name) : [topic];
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
            {status.topics.some(({ scheduled }) => scheduled > 0) && <SchedulesFound state="waiting" search={sought} />}
            {status.topics.some(({ refused }) => refused > 0) && <SchedulesFound state="refused" search={sought} />}
          </>
        )}
        {topics.map((name) => (
          <Timeline key={name} topic={name} text={key} />
        ))}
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
  for (const { name } of projections) offer([name], `Projection ${name}`, href('projections', { name }));
  for (const { name } of sagas) offer([name], `Saga ${name}`, href('sagas'));
  for (const { name, type } of recurring)
    offer([name, type], `Recurring event ${name}`, href('scheduled', { state: 'recurring' }));
  return places;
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
