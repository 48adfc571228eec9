import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { figure } from '../format.js';

export const PAGE_SIZE = 25;

interface TableProps<Row> {
  rows: readonly Row[];
  /** By heading. Numbers are formatted and aligned; a heading that begins with `_` is for screen readers only. */
  columns: Record<string, (row: Row) => ComponentChildren>;
  keyOf: (row: Row) => string;
  empty: string;
}

const MOST_ROWS = 2 * PAGE_SIZE;

/** The buttons stay, and stay focusable, so that the keyboard keeps its place. */
export function PageButtons({
  page,
  hasNext,
  onTurn,
}: {
  page: number;
  hasNext: boolean;
  onTurn: (by: 1 | -1) => void;
}) {
  return (
    <div class="pager">
      <span class="muted">Page {page + 1}</span>
      <button aria-disabled={page === 0} onClick={() => page > 0 && onTurn(-1)}>
        Previous
      </button>
      <button aria-disabled={!hasNext} onClick={() => hasNext && onTurn(1)}>
        Next
      </button>
    </div>
  );
}

/** A long list that came in one answer gets a pager here. */
export function Table<Row>(props: TableProps<Row>) {
  const [wanted, setWanted] = useState(0);
  const last = Math.ceil(props.rows.length / MOST_ROWS) - 1;
  if (last <= 0) return <Rows {...props} />;
  const page = Math.min(wanted, last);
  return (
    <>
      <Rows {...props} rows={props.rows.slice(page * MOST_ROWS, (page + 1) * MOST_ROWS)} />
      <PageButtons page={page} hasNext={page < last} onTurn={(by) => setWanted(page + by)} />
    </>
  );
}

function Rows<Row>({ rows, columns, keyOf, empty }: TableProps<Row>) {
  if (rows.length === 0) return <p class="empty">{empty}</p>;
  const titles = Object.keys(columns);
  const cells = rows.map((row) => Object.values(columns).map((column) => column(row)));
  const classes = cells[0]!.map((_, place) => (cells.some((row) => typeof row[place] === 'number') ? 'number' : ''));
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {titles.map((title, place) => (
              <th key={title} scope="col" class={classes[place]}>
                {title.startsWith('_') ? <span class="unseen">{title.slice(1)}</span> : title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, line) => (
            <tr key={keyOf(row)}>
              {cells[line]!.map((cell, place) => (
                <td class={classes[place]} data-title={titles[place]!.startsWith('_') ? undefined : titles[place]}>
                  {typeof cell === 'number' ? figure(cell) : cell}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
