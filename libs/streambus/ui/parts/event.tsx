import { plainText } from '../../src/core/reporting/plain-text.js';
import { payload, timeOfId } from '../format.js';
import { useQuery } from '../query.js';
import { href } from '../route.js';
import { Disclosure, Listing, Loaded, type Parent, Text, When } from './basics.js';

/** What every list knows of an event. */
export interface Named {
  topic: string;
  type?: string | null;
  key?: string | null;
  businessId?: string | null;
}

export type Stored = Named & { ref: string; id: string };
type Scheduled = Named & { scheduleId: string; data: string };

/** An event in a sentence, such as `paid A1-1 of key A1`. */
export function nameOf(event: Stored | Scheduled): string {
  const { type, key, businessId } = event;
  const id = businessId ?? ('ref' in event ? event.ref : event.scheduleId);
  return `${type || 'event'} ${id}${key == null ? '' : ` of key ${key}`}`;
}

/** An event, wherever one appears. Its children are shown beside its payload. */
export function Event({ event, children }: Parent & { event: Stored | Scheduled }) {
  const { topic, type, key, businessId } = event;
  const stored = 'ref' in event;
  return (
    <div class="event">
      <p>
        <b class="type">
          <Text>{type || '(no type)'}</Text>
        </b>
        {businessId != null && <Text>{businessId}</Text>}
        {key != null && (
          <span>
            <span class="muted">key </span>
            <a href={href('trace', { topic, key })}>
              <Text>{key}</Text>
            </a>
          </span>
        )}
      </p>
      <small class="muted">
        {stored ? (
          <>
            <a href={href('trace', { topic, key: event.ref })}>{event.ref}</a> · <When time={timeOfId(event.id)} />
          </>
        ) : (
          event.scheduleId
        )}
      </small>
      <Disclosure id={stored ? event.ref : event.scheduleId} summary="Details">
        {stored ? <Entry of={event.ref} /> : <Listing title="Payload" text={payload(event.data)} />}
        {children}
      </Disclosure>
    </div>
  );
}

function Entry({ of }: { of: string }) {
  return (
    <Loaded query={useQuery('event', { ref: of }, 30_000)}>
      {({ fields: { data, ...rest }, erased }) => {
        const others = Object.entries(rest).map(([name, value]) => plainText(`${name}: ${value}`));
        return (
          <div class="listings">
            {data !== undefined && <Listing title="Payload" text={payload(data)} />}
            {erased.length > 0 && <Listing title="Erased, and so null" text={erased.map(plainText).join('\n')} />}
            <Listing title="Fields" text={others.join('\n') || '(none)'} />
          </div>
        );
      }}
    </Loaded>
  );
}

/** What to add to a question about dropping `count` deadlines of sagas. */
export function deadlineWarning(count: number): string {
  if (count === 0) return '';
  const whose =
    count === 1 ? "This is a saga's deadline: its instance" : `${count} are deadlines of sagas: their instances`;
  return ` ${whose} will never time out, and will be stuck until you move the deadline.`;
}

export const countDeadlines = (events: readonly Named[]) =>
  events.filter(({ type }) => type === 'saga.deadline').length;
