import { plural } from '../../src/core/reporting/plural.js';
import type { Projection } from '../api.js';

/** An ID's time, moved within its millisecond by its sequence number. */
function momentOf(id: string): number {
  const [ms, sequence] = id.split('-').map(Number) as [number, number];
  return ms + sequence / (sequence + 1_000);
}

/** As the replay form takes it. Another program may choose IDs that are no time. */
const timeOf = (id: string) => new Date(momentOf(id)).toJSON() ?? id;

/** A stream from its oldest event to its newest, by time, with the ranges that the projection has applied. */
export function Coverage({ stream, first, last, covered, lag }: Projection['streams'][number]) {
  if (first === undefined || last === undefined) return <p class="muted">{stream} is empty.</p>;
  const [start, end] = [momentOf(first), momentOf(last)];
  const percent = (id: string, otherwise: number) =>
    end > start ? Math.min(100, Math.max(0, ((momentOf(id) - start) / (end - start)) * 100)) : otherwise;
  const ranges = covered
    .filter(([from, to]) => momentOf(to) >= start && momentOf(from) <= end)
    .map(([from, to]) => ({ left: percent(from, 0), right: percent(to, 100), title: `${from} to ${to}` }));
  const share = Math.floor(ranges.reduce((sum, { left, right }) => sum + right - left, 0));
  const summary = `${share}% of its time span applied, in ${plural(ranges.length, 'range')}`;
  return (
    <div class="coverage">
      <p>
        <b>{stream}</b>
        <span class="muted">
          {summary} · {plural(lag, 'event')} behind
        </span>
      </p>
      <div class="bar" role="img" aria-label={`${stream}: ${summary}`}>
        {ranges.map(({ left, right, title }) => (
          <span key={title} title={title} style={{ right: `${100 - right}%`, width: `${right - left}%` }} />
        ))}
      </div>
      <p class="muted">
        <span title={first}>{timeOf(first)}</span>
        <span title={last}>{timeOf(last)}</span>
      </p>
    </div>
  );
}
