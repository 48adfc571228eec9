import { useEffect, useRef } from 'preact/hooks';
import { relative } from '../../src/core/reporting/duration.js';
import { plural } from '../../src/core/reporting/plural.js';
import type { Output } from '../api.js';
import { Badge, Card, Disclosure, Loaded, Text, toneOf } from '../parts/basics.js';
import { Event, type Stored } from '../parts/event.js';
import { CancelEvent, LetterStack, ReleaseOne } from '../parts/remedies.js';
import { PAGE_SIZE } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href, route } from '../route.js';

type TracedEvent = Output<'trace'>['events'][number];

const WORST_FIRST = ['bad', 'warn', 'busy', 'good'];

/** A key's events in one topic, found by the key, a business ID or an ID. */
export function Timeline({ topic, text }: { topic: string; text: string }) {
  const upTo = route().upTo === undefined ? undefined : Number(route().upTo);
  return (
    <Loaded query={useQuery('trace', { topic, key: text, upTo, limit: PAGE_SIZE })}>
      {({ key, events, version, earlier, later, incomplete, foundByBusinessId, foundById }) => {
        if (events.length === 0) {
          return (
            <p class="muted absent">
              {topic} has no event with the key or ID <Text>{text}</Text>.
            </p>
          );
        }
        const pageTo = (end: number) => href('trace', { topic, key, upTo: String(end) });
        return (
          <Card
            title={
              <>
                Key <Text>{key}</Text> in {topic}
              </>
            }
            aside={<a href={href('trace', { topic, key })}>{plural(Math.max(version, events.length), 'event')}</a>}
          >
            {incomplete && (
              <p class="notice warn">
                <Text>{`This is only what Redis has. ${incomplete}`}</Text>
              </p>
            )}
            <ol class="timeline">
              {events.map((event) => (
                <Moment
                  key={event.ref}
                  event={event}
                  of={key}
                  sought={
                    event.id === foundById ||
                    [event.businessId, event.append?.commandId ?? null].includes(foundByBusinessId!)
                  }
                />
              ))}
            </ol>
            <div class="pager">
              {earlier !== undefined && <a href={pageTo(earlier)}>Earlier</a>}
              {later !== undefined && <a href={pageTo(later)}>Later</a>}
            </div>
          </Card>
        );
      }}
    </Loaded>
  );
}

function Moment({ event, of, sought }: { event: TracedEvent; of: string; sought: boolean }) {
  const item = useRef<HTMLLIElement>(null);
  useEffect(() => {
    if (sought && route().y === undefined) item.current!.scrollIntoView({ block: 'center' });
  }, [sought]);
  const tone = WORST_FIRST.find((each) => event.steps.some(({ state }) => toneOf(state) === each)) ?? 'quiet';
  const named = { ...event, key: event.fields.key === undefined ? null : of };
  return (
    <li ref={item} class={tone} aria-current={sought} value={event.version ?? undefined}>
      {event.version && <span class="muted version">#{event.version}</span>}
      <Event event={named} />
      {event.append && <Together append={event.append} event={event} />}
      <ul class="steps">
        {event.steps.map((step) => (
          <Step key={step.kind + step.name} step={step} event={named} />
        ))}
      </ul>
    </li>
  );
}

function Together({ append, event }: { append: NonNullable<TracedEvent['append']>; event: TracedEvent }) {
  const { commandId, size, events } = append;
  const others = events.filter(({ id }) => id !== event.id);
  return (
    <p class="muted">
      Stored
      {commandId !== null && (
        <>
          {' '}
          by command <Text>{commandId}</Text>
        </>
      )}
      {size > 1 && ' together with '}
      {others.map(({ id, type, key }, place) => (
        <span key={id}>
          {place > 0 && ', '}
          <a href={href('trace', { topic: event.topic, key: id })}>
            <Text>{`${type} of ${key}`}</Text>
          </a>
        </span>
      ))}
      {others.length < size - 1 && ` and ${size - 1 - others.length} more`}
    </p>
  );
}

function Step({ step, event }: { step: TracedEvent['steps'][number]; event: Stored }) {
  const { kind, name, state, detail, blocker, at, attempts, error } = step;
  const facts = [
    !blocker && detail,
    at && (state === 'retrying' ? `next attempt ${relative(at)}` : relative(at)),
    attempts && `after ${plural(attempts, 'failed attempt')}`,
  ];
  return (
    <li>
      <a href={href(kind === 'group' ? 'group' : 'projections', { name })} title={kind}>
        {name}
      </a>
      <Badge state={state} />
      <div>
        <span class="muted">
          <Text>{facts.filter(Boolean).join(', ')}</Text>
        </span>
        {blocker && (
          <span class="muted">
            behind {detail?.includes('dead letter') && 'the dead letter '}
            <a href={href('trace', { topic: blocker.ref.split(/[:/]/)[0], key: blocker.ref })}>
              <Text>{`${blocker.type ?? 'event'} ${blocker.businessId ?? blocker.ref}`}</Text>
            </a>
            {blocker.error && <Text>{`, which fails: ${blocker.error}`}</Text>}
          </span>
        )}
        {(state === 'skipped' || state === 'cancelled') && (
          <>
            {' '}
            <a href={href('audit', { target: `${kind} ${name}`, text: event.id })}>By whom</a>
          </>
        )}
        {error && (
          <p class="error">
            <Text>{error}</Text>
          </p>
        )}
        {state === 'dead' && (
          <Disclosure id={`${name}/${event.ref}`} summary="Stack">
            <LetterStack group={name} of={event.ref} />
          </Disclosure>
        )}
      </div>
      <div class="actions">
        {state === 'dead' && <ReleaseOne group={name} of={event.ref} />}
        {kind === 'group' && (state === 'running' || state === 'retrying') && (
          <CancelEvent group={name} event={event} />
        )}
      </div>
    </li>
  );
}
