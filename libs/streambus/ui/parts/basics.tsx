import type { ComponentChildren, TargetedSubmitEvent } from 'preact';
import { plainText } from '../../src/core/plain-text.js';
import type { Query } from '../api.js';
import { figure, relative } from '../format.js';
import { href } from '../route.js';

export interface Parent {
  children?: ComponentChildren;
}

const TONES = {
  good: ['ok', 'done', 'live'],
  busy: ['running', 'rebuilding', 'catching-up', 'queued', 'limited'],
  warn: ['warning', 'waiting', 'retrying', 'paused', 'idle', 'silent', 'backing-off'],
  bad: ['danger', 'dead', 'stalled', 'failed', 'open'],
};

export function toneOf(state: string): string {
  return Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? 'quiet';
}

export function Badge({ state }: { state: string }) {
  return <span class={`badge ${toneOf(state)}`}>{state.replace('-', ' ')}</span>;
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

export function KeyLink({ topic, text }: { topic: string; text: string | null | undefined }) {
  const shown = <Text>{text}</Text>;
  return text == null ? shown : <a href={href('trace', { topic, key: text })}>{shown}</a>;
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

export function Loaded<Value>(props: { query: Query<Value>; children: (data: Value) => ComponentChildren }) {
  const { data, error } = props.query;
  return (
    <>
      {error && (
        <Problem>
          <Text>{error.message}</Text>
        </Problem>
      )}
      {data === undefined ? !error && <p class="empty">Loading…</p> : props.children(data)}
    </>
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
