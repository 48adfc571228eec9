import { useEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';
import { type Sample, sampleOf } from '../../src/core/reporting/sample.js';
import { roughly } from '../../src/core/reporting/duration.js';
import { figure } from '../format.js';
import { levels, rates, type Reading } from '../history.js';
import { useQuery } from '../query.js';
import { amended, route } from '../route.js';
import { Card, Tabs } from './basics.js';

const HEIGHT = 168;
const SPANS: Record<string, number> = { '24 hours': 86_400_000, '1 hour': 3_600_000, '5 minutes': 300_000 };
const LEAST_SPAN_SECONDS = 30;
const compact = new Intl.NumberFormat('en', { notation: 'compact' });
const clock = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });

interface Line {
  label: string;
  /** The class and the CSS variable of its colour. */
  tone: 'busy' | 'good' | 'warn' | 'bad';
  values: (number | null)[];
}

/** Rate and lag, of one group or of all. */
export function Charts({ readings, group }: { readings: Reading[]; group?: string }) {
  const { data, atMs = 0 } = useQuery('samples', { group }, 30_000);
  const span = Object.keys(SPANS).find((name) => name === route().span) ?? '24 hours';
  // The browser's clock may differ from Redis's.
  const recorded = data?.samples.map((sample) => ({ ...sample, atMs: sample.atMs + atMs - data.now })) ?? [];
  const live = readings.filter((reading) => reading.atMs > (recorded.at(-1)?.atMs ?? 0));
  const samples = [...recorded, ...live.map((reading) => sampleOf(reading.status, reading.atMs, group))].filter(
    (sample) => Date.now() - sample.atMs <= SPANS[span]!,
  );
  const rate: Line[] = [
    { label: 'Published', tone: 'busy', values: rates(samples, 'published') },
    { label: 'Succeeded', tone: 'good', values: rates(samples, 'succeeded') },
    { label: 'Failed', tone: 'bad', values: rates(samples, 'failed') },
  ];
  const backlog: Line[] = [
    { label: 'Lag', tone: 'busy', values: levels(samples, 'lag') },
    { label: 'Waiting', tone: 'warn', values: levels(samples, 'waiting') },
    { label: 'Dead', tone: 'bad', values: levels(samples, 'dead') },
  ];
  const links = Object.fromEntries(Object.keys(SPANS).map((name) => [name, amended({ span: name, y: '' })]));
  return (
    <div class="charts">
      <Tabs label="Span of the charts" links={links} current={span} />
      <div class="pair">
        <Chart title="Events a second" samples={samples} lines={rate} />
        <Chart title="Backlog" samples={samples} lines={backlog} />
      </div>
    </div>
  );
}

function Chart({ title, samples, lines }: { title: string; samples: Sample[]; lines: Line[] }) {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  useEffect(() => {
    const element = frame.current!;
    const chart = (plot.current = new uPlot(optionsOf(element, lines), [], element));
    const resizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizes.observe(element);
    return () => {
      resizes.disconnect();
      chart.destroy();
    };
  }, []);
  useEffect(() =>
    plot.current!.setData([samples.map(({ atMs }) => atMs / 1_000), ...lines.map(({ values }) => values)]),
  );
  const legend = lines.map(({ label, tone, values }) => (
    <span key={label} class={`legend ${tone}`}>
      {label} <b>{figure(values.at(-1) ?? 0)}</b>
    </span>
  ));
  return (
    <Card title={title} aside={legend}>
      <div
        class="chart"
        ref={frame}
        role="img"
        aria-label={`${title} over the last ${roughly(Date.now() - (samples[0]?.atMs ?? Date.now()))}`}
      />
    </Card>
  );
}

function optionsOf(element: HTMLElement, lines: Line[]): uPlot.Options {
  // Read at each draw, so that the chart follows a change between light and dark.
  const colour =
    (name: string, alpha = '') =>
    () =>
      getComputedStyle(element).getPropertyValue(`--${name}`) + alpha;
  const axis = { stroke: colour('muted'), font: '11px system-ui, sans-serif', ticks: { show: false } };
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 28, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { range: (_, min, max) => [Math.min(min, max - LEAST_SPAN_SECONDS), max] },
      y: { range: (_, _min, max) => [0, Math.max(max * 1.15, 4)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 90,
        grid: { show: false },
        values: (_, times, _axis, _space, step) =>
          times.map((time) => clock.format(time * 1_000).slice(0, step < 60 ? 8 : 5)),
      },
      {
        ...axis,
        size: 48,
        grid: { stroke: colour('line'), width: 1 },
        values: (_, ticks) => ticks.map((tick) => compact.format(tick)),
      },
    ],
    series: [
      {},
      ...lines.map(({ tone }) => ({
        stroke: colour(tone),
        fill: colour(tone, '14'),
        width: 2,
        points: { show: false },
      })),
    ],
  };
}
