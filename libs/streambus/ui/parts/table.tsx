import type { ComponentChildren } from 'preact';
import { figure } from '../format.js';

export const PAGE_SIZE = 25;

interface TableProps<Row> {
  rows: readonly Row[];
  /** By heading. Numbers are formatted and aligned; a heading that begins with `_` is for screen readers only. */
  columns: Record<string, (row: Row) => ComponentChildren>;
  keyOf: (row: Row) => string;
  empty: string;
}

export function Table<Row>({ rows, columns, keyOf, empty }: TableProps<Row>) {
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
