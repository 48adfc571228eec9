import { type ComponentChildren, createContext, type TargetedSubmitEvent } from 'preact';
import { useContext } from 'preact/hooks';
import { plainText } from '../../src/core/reporting/plain-text.js';
import { relative } from '../../src/core/reporting/duration.js';
import { figure } from '../format.js';
import type { Query } from '../query.js';
import { listed, setListed } from '../route.js';

export interface Parent {
  children?: ComponentChildren;
}

const TONES = {
  good: ['ok', 'done', 'live', 'up'],
  busy: ['running', 'rebuilding', 'catching-up', 'queued', 'limited'],
  warn: ['warning', 'waiting', 'retrying', 'paused', 'idle', 'silent', 'backing-off', 'down', 'overdue', 'interrupted'],
  bad: ['danger', 'dead', 'stalled', 'failed', 'open', 'stuck'],
};

export function toneOf(state: string): string {
  return Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? 'quiet';
}

/** Whether what is being drawn comes from an answer that is no longer current. */
export const Stale = createContext(false);

export function Badge({ state }: { state: string }) {
  const words = state.replace('-', ' ');
  return useContext(Stale) ? (
    <span class="badge quiet">was {words}</span>
  ) : (
    <span class={`badge ${toneOf(state)}`}>{words}</span>
  );
}

/** Users' text. Preact keeps markup out; this shows control characters too. */
export function Text({ children }: { children: string | null | undefined }) {
  return children == null ? <span class="muted">–</span> : <bdi class="text">{plainText(children)}</bdi>;
}

export function When({ time }: { time: string | number }) {
  const iso = new Date(time).toISOString();
  return (
    <time dateTime={iso} title={iso}>
      {relative(time)}
    </time>
  );
}

export function Heading({ title, note, children }: Parent & { title: string; note?: ComponentChildren }) {
  return (
    <header class="heading">
      <div>
        <h1>{title}</h1>
        {note && <p class="muted">{note}</p>}
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

export function Card(props: Parent & { title: ComponentChildren; aside?: ComponentChildren }) {
  return (
    <section class="card">
      <header>
        <h2>{props.title}</h2>
        <div class="actions">{props.aside}</div>
      </header>
      {props.children}
    </section>
  );
}

/** Those named in `alarming` should be zero. */
export function Tiles({ figures, alarming }: { figures: Record<string, number>; alarming: string[] }) {
  return (
    <dl class="tiles">
      {Object.entries(figures).map(([label, value]) => (
        <div key={label} class={value > 0 && alarming.includes(label) ? 'card alarm' : 'card'}>
          <dt>{label}</dt>
          <dd>{figure(value)}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Problem({ children }: Parent) {
  return (
    <div class="notice bad" role="alert">
      {children}
    </div>
  );
}

/** Draws every answer. One that is not current is dimmed, under a notice of its age that stays in view. */
export function Loaded<Value>(props: { query: Query<Value>; children: (data: Value) => ComponentChildren }) {
  const { data, error, atMs, stale = false } = props.query;
  const alreadyStale = useContext(Stale);
  return (
    <>
      {!alreadyStale && (stale || error) && (
        <div class={`notice ${error ? 'bad' : 'warn'} ${stale ? 'age' : ''}`} role="alert">
          <span>
            {stale && <b>Not current: read {relative(atMs!)}. </b>}
            <Text>{error?.message ?? 'Waiting for an answer.'}</Text>
          </span>
        </div>
      )}
      <div class={stale && !alreadyStale ? 'loaded stale' : 'loaded'}>
        <Stale.Provider value={stale || alreadyStale}>
          {data === undefined ? !error && <p class="empty">Loading…</p> : props.children(data)}
        </Stale.Provider>
      </div>
    </>
  );
}

/** What it holds is neither drawn nor read until it is open. `id` has no space, and keeps it open in the address. */
export function Disclosure({ id, summary, children }: Parent & { id: string; summary: string }) {
  const open = listed('open').includes(id);
  return (
    <details open={open} onToggle={({ currentTarget }) => currentTarget.open !== open && setListed('open', id, !open)}>
      <summary>{summary}</summary>
      {open && children}
    </details>
  );
}

export function Listing({ title, text }: { title: string; text: string }) {
  return (
    <figure>
      <figcaption>{title}</figcaption>
      <pre tabIndex={0}>{text}</pre>
    </figure>
  );
}

export function Tabs({ label, links, current }: { label: string; links: Record<string, string>; current: string }) {
  return (
    <nav class="tabs" aria-label={label}>
      {Object.entries(links).map(([title, address]) => (
        <a key={title} href={address} aria-current={title === current ? 'page' : undefined}>
          {title}
        </a>
      ))}
    </nav>
  );
}

/** A submit handler that is given the fields that were filled in. */
export function onFields(handle: (fields: Record<string, string>) => void) {
  return (event: TargetedSubmitEvent<HTMLFormElement>) => {
    event.preventDefault();
    const fields = [...new FormData(event.currentTarget, event.submitter)].filter(([, value]) => value !== '');
    handle(Object.fromEntries(fields) as Record<string, string>);
  };
}
