import { plural } from '../../src/core/reporting/plural.js';
import type { Status } from '../api.js';
import { type Arrow, type ArrowReader, arrowsOf, byTrouble, type Catalog, FAR_BEHIND } from '../arrows.js';
import { figure, total } from '../format.js';
import { Badge, Card, Disclosure, Heading, Loaded, Text, When } from '../parts/basics.js';
import { useQuery } from '../query.js';
import { amend, href, type Route } from '../route.js';

type Service = Catalog['services'][number];

const TYPES_SHOWN = 3;
/** No service's name has brackets. */
const titleOf = (name: string | null) => name ?? '(unnamed)';

export function MapPage({ status, route }: { status: Status; route: Route }) {
  return (
    <Loaded query={useQuery('catalog', {}, 5_000)}>
      {(catalog) => {
        const { services, types } = catalog;
        const chosen = services.find(({ name }) => titleOf(name) === route.name);
        const arrows = matching(arrowsOf(catalog, status), route.find ?? '');
        return (
          <>
            <Heading
              title={chosen ? titleOf(chosen.name) : 'Map'}
              note={
                chosen ? (
                  <a href={href('map')}>All services</a>
                ) : (
                  `${plural(services.length, 'service')} and ${plural(types.length, 'type')}`
                )
              }
            >
              <input
                type="search"
                aria-label="Only this service, type or group"
                placeholder="Service, type or group"
                value={route.find ?? ''}
                onInput={({ currentTarget }) => amend({ find: currentTarget.value }, 'detail')}
              />
            </Heading>
            {chosen ? (
              <Around service={chosen} {...{ catalog, arrows }} />
            ) : (
              <All isFiltered={!!route.find} {...{ catalog, arrows }} />
            )}
          </>
        );
      }}
    </Loaded>
  );
}

/** An arrow keeps all its types if a name on it matches, and otherwise those that do. */
function matching(arrows: Arrow[], find: string): Arrow[] {
  const has = (text: string) => text.toLowerCase().includes(find.trim().toLowerCase());
  const isNamed = ({ from, to, readers }: Arrow) =>
    [from ?? '', to ?? '', ...readers.map(({ name }) => name)].some(has);
  return arrows
    .map((arrow) => (isNamed(arrow) ? arrow : { ...arrow, types: arrow.types.filter(has) }))
    .filter(({ types }) => types.length > 0);
}

/** Each service with the arrows into it, so that no line crosses another however many there are. */
function All({ catalog, arrows, isFiltered }: { catalog: Catalog; arrows: Arrow[]; isFiltered: boolean }) {
  const hubs = catalog.services
    .map((service) => ({ service, into: arrows.filter(({ to }) => to === service.name) }))
    .filter(({ into }) => into.length > 0)
    .sort(byTrouble(({ into }) => into.flatMap(({ readers }) => readers)));
  return (
    <>
      {!isFiltered && (
        <nav class="services" aria-label="Services">
          {catalog.services.map((service) => (
            <Box key={service.name} catalog={catalog} name={service.name} />
          ))}
        </nav>
      )}
      {hubs.length === 0 && <p class="empty">{isFiltered ? 'Nothing matches.' : 'No service reads any events yet.'}</p>}
      {hubs.map(({ service, into }) => (
        <Card key={service.name} title={`Into ${titleOf(service.name)}`}>
          <Arrows catalog={catalog} arrows={into} />
        </Card>
      ))}
    </>
  );
}

function Around({ catalog, arrows, service }: { catalog: Catalog; arrows: Arrow[]; service: Service }) {
  const { name, processes, lastSeen } = service;
  const unread = catalog.types.filter(
    ({ publishers, readers }) => readers.length === 0 && publishers.some((one) => one.service === name),
  );
  return (
    <>
      <p>
        <Badge state={service.state} /> {plural(processes, 'pod')}
        {processes === 0 && lastSeen && (
          <>
            , last seen <When time={lastSeen} />
          </>
        )}
      </p>
      <Card title="What it reads">
        <Arrows catalog={catalog} arrows={arrows.filter(({ to }) => to === name)} />
      </Card>
      <Card title="Who reads what it publishes">
        <Arrows catalog={catalog} arrows={arrows.filter(({ from, to }) => from === name && to !== name)} />
      </Card>
      {unread.length > 0 && (
        <Card title="Published, and read by none">
          <p class="body">
            <Text>{unread.map(({ type }) => type).join(', ')}</Text>
          </p>
        </Card>
      )}
    </>
  );
}

function Arrows({ catalog, arrows }: { catalog: Catalog; arrows: Arrow[] }) {
  if (arrows.length === 0) return <p class="empty">Nothing.</p>;
  return (
    <ul class="arrows">
      {arrows.map(({ from, to, types, readers }) => {
        const id = `${from === undefined ? '' : titleOf(from)}>${titleOf(to)}`;
        const tone = total(readers, 'dead') > 0 ? 'bad' : total(readers, 'lag') >= FAR_BEHIND ? 'warn' : 'quiet';
        return (
          <li key={id} class={tone}>
            {from === undefined ? (
              <span class="service muted">Not published yet</span>
            ) : (
              <Box catalog={catalog} name={from} />
            )}
            <div class="way">
              <div class="types">
                <Text>{types.slice(0, TYPES_SHOWN).join(', ')}</Text>
                {types.length > TYPES_SHOWN && (
                  <Disclosure id={id} summary={`${types.length - TYPES_SHOWN} more`}>
                    <Text>{types.slice(TYPES_SHOWN).join(', ')}</Text>
                  </Disclosure>
                )}
              </div>
              <div class="readers">
                {readers.map((reader) => (
                  <Reader key={reader.kind + reader.name} {...reader} />
                ))}
              </div>
            </div>
            <Box catalog={catalog} name={to} />
          </li>
        );
      })}
    </ul>
  );
}

function Box({ catalog, name }: { catalog: Catalog; name: string | null }) {
  const state = catalog.services.find((service) => service.name === name)?.state;
  return (
    <a class="service" href={href('map', { name: titleOf(name) })}>
      {titleOf(name)} {state && state !== 'up' && <Badge state={state} />}
    </a>
  );
}

function Reader({ kind, name, lag, dead }: ArrowReader) {
  if (kind === 'aggregate') return <span class="muted">aggregate {name}</span>;
  return (
    <a href={href(kind === 'projection' ? 'projections' : 'group', { name })}>
      {name} <span class="muted">lag {figure(lag)}</span>{' '}
      {dead > 0 && <span class="badge bad">{figure(dead)} dead</span>}
    </a>
  );
}
