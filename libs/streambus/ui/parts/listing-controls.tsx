import { useEffect } from 'preact/hooks';
import { amend, listed, route } from '../route.js';
import { onFields } from './basics.js';

/** Where the page that is shown begins. The address has the cursors of all the pages that led to it. */
export const cursor = () => listed('after').at(-1);

/** `next` is the next page's cursor. A page that has been `emptied` gives way to the one before. */
export function Pager({ next, emptied }: { next: string | undefined; emptied: boolean }) {
  const trail = listed('after');
  const turn = (to: string[], kind: 'step' | 'detail') => amend({ after: to.join(' '), ticked: '' }, kind);
  useEffect(() => {
    if (emptied && trail.length > 0) turn(trail.slice(0, -1), 'detail');
  }, [emptied, trail.length]);
  // The buttons stay, and stay focusable, so that the keyboard keeps its place.
  return (
    <div class="pager">
      <span class="muted">Page {trail.length + 1}</span>
      <button aria-disabled={trail.length === 0} onClick={() => trail.length > 0 && turn(trail.slice(0, -1), 'step')}>
        Previous
      </button>
      <button aria-disabled={next === undefined} onClick={() => next !== undefined && turn([...trail, next], 'step')}>
        Next
      </button>
    </div>
  );
}

interface FilterProps {
  /** Labels, by the parameter of the address that each field sets. */
  fields: Record<string, string>;
  /** Hears whether the fields say something other than the filter in force. */
  onEdit?: (edited: boolean) => void;
}

export function Filter({ fields, onEdit }: FilterProps) {
  const names = Object.keys(fields);
  const applied = JSON.stringify(names.map((name) => route()[name]));
  const differs = (form: HTMLFormElement) =>
    names.some((name) => new FormData(form).get(name) !== (route()[name] ?? ''));
  const apply = (values: Record<string, string>) =>
    amend({ ...Object.fromEntries(names.map((name) => [name, values[name]])), after: '', ticked: '' }, 'step');
  // After Back, the fields follow the address.
  useEffect(() => {
    document.forms.namedItem('filter')?.reset();
    onEdit?.(false);
  }, [applied]);
  return (
    <form name="filter" onSubmit={onFields(apply)} onInput={({ currentTarget }) => onEdit?.(differs(currentTarget))}>
      {Object.entries(fields).map(([name, label]) => (
        <input key={name} name={name} aria-label={label} placeholder={label} defaultValue={route()[name] ?? ''} />
      ))}
      <button>Filter</button>
    </form>
  );
}
