import { styleText } from 'node:util';
import Table from 'cli-table3';
import { plainLines, plainText } from '../core/reporting/plain-text.js';

type Style = Parameters<typeof styleText>[0];
/** Text is made safe and numbers are aligned. */
export type Cell = string | number | null | undefined | { text: string | number; style: Style | undefined };

const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid';
const NO_BORDERS = { ...Object.fromEntries(BORDERS.split(' ').map((part) => [part, ''])), middle: '  ' };

const STATE_STYLES: Record<string, Style> = {
  ok: 'green',
  done: 'green',
  live: 'green',
  up: 'green',
  down: 'yellow',
  running: 'cyan',
  rebuilding: 'cyan',
  'catching-up': 'cyan',
  warning: 'yellow',
  waiting: 'yellow',
  retrying: 'yellow',
  paused: 'yellow',
  limited: 'cyan',
  'backing-off': 'yellow',
  open: 'red',
  idle: 'yellow',
  danger: 'red',
  dead: 'red',
  stalled: 'red',
  failed: 'red',
};

/** Safe text, in colour on a terminal that has it. */
export function styled(style: Style | undefined, text: string): string {
  const coloured = style && process.stdout.isTTY && process.stdout.hasColors();
  return coloured ? styleText(style, plainText(text)) : plainText(text);
}

export function state(name: string): Cell {
  return { text: name, style: STATE_STYLES[name] };
}

/** A figure that should be zero. */
export function alarming(figure: number): Cell {
  return { text: figure, style: figure > 0 ? 'red' : undefined };
}

export function table<Row>(rows: readonly Row[], columns: Record<string, (row: Row) => Cell>): string {
  const cells = rows.map((row) => Object.values(columns).map((column) => toCell(column(row))));
  const head = Object.keys(columns).map((title, place) => ({
    content: styled('dim', title.toUpperCase()),
    hAlign: cells[0]?.[place]?.hAlign,
  }));
  return layOut([head, ...cells]);
}

/** Rows without a heading. */
export function grid(rows: Cell[][]): string {
  return layOut(rows.map((row) => row.map(toCell)));
}

export function indent(text: string): string {
  return text.replaceAll(/^/gm, '  ');
}

export function block(text: string): string {
  return indent(plainLines(text));
}

export function paragraphs(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join('\n\n');
}

export function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text;
}

/** An argument of a suggested command, safe to paste into a shell. */
export function shellWord(text: string): string {
  return /^[\w.:/@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

function toCell(cell: Cell): Table.CellOptions {
  const { text, style } = typeof cell === 'object' && cell !== null ? cell : { text: cell ?? '-', style: undefined };
  return typeof text === 'number'
    ? { content: styled(style, text.toLocaleString('en')), hAlign: 'right' }
    : { content: styled(style, text), hAlign: 'left' };
}

function layOut(rows: Table.CellOptions[][]): string {
  const laidOut = new Table({
    chars: NO_BORDERS,
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  laidOut.push(...rows);
  const lines = laidOut.toString().split('\n');
  return lines.map((line) => line.trimEnd()).join('\n');
}
