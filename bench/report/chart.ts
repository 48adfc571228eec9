import { FIGURES, format } from '../figures.js';
import type { RowResult } from '../row.js';

const COLUMNS = 2;
const PANEL_WIDTH = 450;
const LABEL_WIDTH = 140;
const BAR_WIDTH = 220;
const LINE = 22;
const MARGIN = 20;
const PEER = /^(BullMQ|GroupMQ|NATS|raw)/;

// It has a background of its own, since a page's theme need not be the reader's system theme.
const STYLE = `
  text { font: 12px system-ui, sans-serif; fill: #1f2328 }
  .title { font-size: 13px; font-weight: 600 }
  .note { fill: #59636e }
  .page { fill: #fff } .ours { fill: #0969da } .peer { fill: #afb8c1 }
  @media (prefers-color-scheme: dark) {
    text { fill: #f0f6fc } .note { fill: #9198a1 }
    .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #656c76 }
  }`;

/** An SVG with a panel of bars for each row. Each panel has its own scale, from zero. */
export function chartOf(rows: RowResult[], caption: string): string {
  const parts: string[] = [];
  let top = MARGIN;
  for (let first = 0; first < rows.length; first += COLUMNS) {
    const band = rows.slice(first, first + COLUMNS);
    for (const [column, row] of band.entries()) {
      parts.push(`<g transform="translate(${MARGIN + column * PANEL_WIDTH} ${top})">`, ...panelOf(row), '</g>');
    }
    top += LINE * (3 + Math.max(...band.map(({ entrants }) => Object.keys(entrants).length)));
  }
  const [width, height] = [COLUMNS * PANEL_WIDTH + MARGIN, top + MARGIN];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">`,
    `<title>Benchmark results</title><style>${STYLE}</style>`,
    '<rect class="page" width="100%" height="100%" rx="6"/>',
    ...parts,
    text(MARGIN, top, caption, 'class="note"'),
    '</svg>\n',
  ].join('\n');
}

function panelOf({ title, figures, entrants }: RowResult): string[] {
  const figure = figures[0]!;
  const bars = Object.entries(entrants).map(([name, { median }]) => ({ name, value: median[figure]! }));
  const largest = Math.max(...bars.map(({ value }) => value)) || 1;
  return [
    text(0, 12, title, 'class="title"'),
    text(0, 30, `${FIGURES[figure][0]}; ${figure === 'rate' ? 'more' : 'less'} is better`, 'class="note"'),
    ...bars.flatMap(({ name, value }, n) => {
      const [y, width] = [40 + n * LINE, Math.max(1, Math.round((value / largest) * BAR_WIDTH))];
      return [
        text(LABEL_WIDTH - 8, y + 12, name, 'text-anchor="end"'),
        `<rect class="${PEER.test(name) ? 'peer' : 'ours'}" x="${LABEL_WIDTH}" y="${y}" width="${width}" height="16" rx="2"/>`,
        text(LABEL_WIDTH + width + 6, y + 12, format(figure, value)),
      ];
    }),
  ];
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
}
