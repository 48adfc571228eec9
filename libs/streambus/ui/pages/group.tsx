import { plural } from '../../src/core/reporting/plural.js';
import { change, type Status } from '../api.js';
import { total } from '../format.js';
import type { Reading } from '../history.js';
import { Action } from '../parts/actions.js';
import { Badge, Card, Heading, Problem, Tabs, Tiles } from '../parts/basics.js';
import { Charts } from '../parts/charts.js';
import { Findings } from '../parts/findings.js';
import { href, route } from '../route.js';
import { Changes } from './audit.js';
import { DeadLetters, Errors } from './dead-letters.js';
import { Consumers, Dropped, Pending, Recent, Retries } from './group-lists.js';
import { GroupTable, stateOfGroup } from './overview.js';

export function GroupPage({ status, readings }: { status: Status; readings: Reading[] }) {
  const rows = status.groups.filter(({ name }) => name === route().name);
  const [first] = rows;
  if (!first) return <Problem>This namespace has no such group.</Problem>;
  const { name, paused, delivery, order, flow } = first;
  const tabs = {
    'Dead letters': <DeadLetters key="all" group={name} />,
    'Held keys': <DeadLetters key="holding" group={name} holding />,
    Errors: <Errors group={name} />,
    Retrying: <Retries group={name} />,
    Pending: <Pending group={name} />,
    'Recently completed': <Recent group={name} />,
    Skipped: <Dropped group={name} />,
    Consumers: <Consumers rows={rows} />,
    Changes: <Changes filter={{ target: `group ${name}` }} />,
  };
  const [tab, content] = Object.entries(tabs).find(([title]) => title === route().tab) ?? Object.entries(tabs)[0]!;
  const links = Object.fromEntries(
    Object.keys(tabs).map((title) => [title, href('group', { name, tab: title, span: route().span })]),
  );
  const backlog = plural(total(rows, 'lag') + total(rows, 'pending') + total(rows, 'waiting'), 'event');
  const toggle = async (reason: string) => {
    await change(paused ? 'resume' : 'pause', { group: name }, reason);
    return `${paused ? 'Resumed' : 'Paused'} ${name}.`;
  };
  const closeBreaker = async (reason: string) => {
    if (await change('closeBreaker', { group: name }, reason)) return `Closed the breaker of ${name}.`;
    throw new Error(`The breaker of ${name} had closed by itself.`);
  };
  const types = rows.flatMap((row) => row.types).join(', ');
  return (
    <>
      <Heading title={name} note={`${delivery}, ${order === 'key' ? 'in key order' : 'unordered'} · ${types}`}>
        <Badge state={stateOfGroup(first)} />
        <Action
          verb={paused ? 'Resume' : 'Pause'}
          question={
            paused
              ? `Let ${name} go on, on every pod? It has ${backlog} to do.`
              : `Stop ${name} on every pod? Running handlers finish.`
          }
          run={toggle}
        />
        {flow?.state === 'open' && (
          <Action
            verb="Close breaker"
            question={`Close the breaker of ${name}, and let its ${backlog} run without waiting for a probe?`}
            run={closeBreaker}
          />
        )}
      </Heading>
      <Findings about={['group', 'saga']} name={name} />
      <Tiles
        alarming={['Dead letters', 'Lost']}
        figures={{
          Received: total(rows, 'received'),
          Succeeded: total(rows, 'succeeded'),
          Duplicates: total(rows, 'duplicates'),
          'Failed attempts': total(rows, 'failed'),
          'Dead letters': total(rows, 'dead'),
          Lost: total(rows, 'lost'),
        }}
      />
      <Charts readings={readings} group={name} />
      {rows.length > 1 && (
        <Card title="By topic">
          <GroupTable groups={rows} />
        </Card>
      )}
      <section class="card">
        <Tabs label="Lists" links={links} current={tab} />
        {content}
      </section>
    </>
  );
}
