import { detailsInWords } from '../../src/core/reporting/audit-words.js';
import { plural } from '../../src/core/reporting/plural.js';
import type { Input, Output } from '../api.js';
import { Badge, Card, Disclosure, Heading, Loaded, Text, When } from '../parts/basics.js';
import { cursor, Filter, Pager } from '../parts/listing-controls.js';
import { PAGE_SIZE, Table } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href, route } from '../route.js';

type Change = Output<'audit'>['items'][number];

export function AuditPage() {
  const { user, action, target, text } = route();
  return (
    <>
      <Heading title="Audit log" note="Who changed what, when and why: from here, the CLI or code." />
      <section class="card">
        <div class="toolbar">
          <Filter fields={{ user: 'User', action: 'Action', target: 'Target', text: 'Reason or ID' }} />
        </div>
        <Changes filter={{ user, action, target, text }} />
      </section>
    </>
  );
}

/** For the page of the thing that was changed. */
export function ChangesCard({ filter }: { filter: Input<'audit'> }) {
  return (
    <Card title="Changes" aside={<a href={href('audit', { target: filter.target })}>Audit log</a>}>
      <Changes filter={filter} />
    </Card>
  );
}

export function Changes({ filter, name = 'changes' }: { filter: Input<'audit'>; name?: string }) {
  const query = useQuery('audit', { ...filter, cursor: cursor(name), limit: PAGE_SIZE }, 5_000);
  return (
    <>
      <Loaded query={query}>
        {(page) => (
          <Table<Change>
            rows={page.items}
            keyOf={({ id }) => id}
            empty={page.cursor ? 'None so far. Next searches on.' : 'No changes.'}
            columns={{
              When: ({ at }) => <When time={at} />,
              Who: ({ user, via, host }) => (
                <span title={host}>
                  <Text>{user ?? 'unnamed'}</Text> <span class="muted">by {via}</span>
                </span>
              ),
              What: (change) => <What {...change} />,
              ...(!filter.target && { Target: ({ target }: Change) => <Text>{target}</Text> }),
              Outcome: ({ outcome, error }) => (
                <>
                  <Badge state={outcome} /> {error && <Text>{error}</Text>}
                </>
              ),
              Count: ({ count }) => count ?? '–',
              Reason: ({ reason }) => <Text>{reason}</Text>,
            }}
          />
        )}
      </Loaded>
      <Pager name={name} next={query.data?.cursor} emptied={false} />
    </>
  );
}

function What(change: Change) {
  const { id, action, events = [] } = change;
  return (
    <>
      <b>
        <Text>{action}</Text>
      </b>
      <span class="clamp muted">
        <Text>{detailsInWords(change)}</Text>
      </span>
      {events.length > 0 && (
        <Disclosure id={id} summary={plural(events.length, 'event')}>
          {events.map((ref) => (
            <p key={ref}>
              <a href={href('trace', { key: ref })}>{ref}</a>
            </p>
          ))}
        </Disclosure>
      )}
    </>
  );
}
