import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Query } from '../query.js';
import { amend, listed, route } from '../route.js';
import { Loaded, onFields } from './basics.js';
import { PAGE_SIZE, PageButtons } from './table.js';

/** How many rows to ask for. The last only tells that there is another page. */
export const ASKED = PAGE_SIZE + 1;

/** Where the page that is shown begins. The address has the cursors of all the pages that led to it, under `name`. */
export const cursor = (name = 'after') => listed(name).at(-1);

/** For a list whose cursor is the number of rows before the page. */
export const offset = (name = 'after') => Number(cursor(name)) || 0;

/** `next` is the next page's cursor. A page that has been `emptied` gives way to the one before. */
export function Pager({
  next,
  emptied,
  name = 'after',
}: {
  next: string | undefined;
  emptied: boolean;
  name?: string;
}) {
  const trail = listed(name);
  const turn = (to: string[], kind: 'step' | 'detail') => amend({ [name]: to.join(' '), ticked: '' }, kind);
  useEffect(() => {
    if (emptied && trail.length > 0) turn(trail.slice(0, -1), 'detail');
  }, [emptied, trail.length]);
  return (
    <PageButtons
      page={trail.length}
      hasNext={next !== undefined}
      onTurn={(by) => turn(by > 0 ? [...trail, next!] : trail.slice(0, -1), 'step')}
    />
  );
}

interface PagedProps<Row> {
  /** Of `ASKED` rows. */
  query: Query<Row[]>;
  /** Default: the number of rows so far. */
  cursorOf?: (last: Row) => string;
  name?: string;
  children: (rows: Row[]) => ComponentChildren;
}

/** One page of a list, and its pager. */
export function Paged<Row>({
  query,
  name,
  cursorOf = () => String(offset(name) + PAGE_SIZE),
  children,
}: PagedProps<Row>) {
  const { data } = query;
  return (
    <>
      <Loaded query={query}>{(rows) => children(rows.slice(0, PAGE_SIZE))}</Loaded>
      <Pager name={name} next={data?.[PAGE_SIZE] && cursorOf(data[PAGE_SIZE - 1]!)} emptied={data?.length === 0} />
    </>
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
    names.some((name) => (new FormData(form).get(name) as string).trim() !== (route()[name] ?? ''));
  const apply = (values: Record<string, string>) =>
    amend(
      { ...Object.fromEntries(names.map((name) => [name, values[name]?.trim()])), after: '', changes: '', ticked: '' },
      'step',
    );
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
