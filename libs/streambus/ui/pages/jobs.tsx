import { useContext } from 'preact/hooks';
import { MAX_ID, ZERO_ID } from '../../src/core/log/stream-id.js';
import { roughly } from '../../src/core/reporting/duration.js';
import { plural } from '../../src/core/reporting/plural.js';
import { change, type Projection } from '../api.js';
import { figure, isoOfId } from '../format.js';
import { Action } from '../parts/actions.js';
import { Badge, Stale, Text, When } from '../parts/basics.js';
import { Table } from '../parts/table.js';
import { href } from '../route.js';

type Job = Projection['jobs'][number];

export function rangeInWords({ from, to, stream }: { from: string; to: string; stream?: string }): string {
  const [begin, end] = [from === ZERO_ID ? 'the start' : isoOfId(from), to === MAX_ID ? 'the end' : isoOfId(to)];
  return `from ${begin} to ${end}${stream ? ` of ${stream}` : ''}`;
}

const kindOf = ({ kind, dryRun }: Job) => (dryRun ? 'dry run' : kind);

export function Jobs({ name, jobs, state }: Projection) {
  const isInterrupted = (job: Job) => state === 'idle' && job.endedAt === undefined;
  const cancel = (job: Job) => async (reason: string) => {
    if (await change('cancelJob', { name, id: job.id }, reason)) return `Told the ${kindOf(job)} to stop.`;
    throw new Error(`The ${kindOf(job)} had already ended.`);
  };
  return (
    <Table
      rows={jobs}
      keyOf={({ id }) => id}
      empty="No jobs yet."
      columns={{
        Job: kindOf,
        Of: (job) => <Target {...job} />,
        State: (job) => <Badge state={isInterrupted(job) ? 'interrupted' : job.state} />,
        Progress: (job) =>
          isInterrupted(job) ? 'Nobody runs it. It goes on when its application does.' : <Progress {...job} />,
        Submitted: ({ submittedAt }) => <When time={submittedAt} />,
        _Actions: (job) =>
          job.endedAt === undefined && (
            <Action
              verb="Cancel job"
              question={`Stop the ${kindOf(job)} of ${name}?${kindOf(job) === 'replay' ? ` The ${plural(job.progress.applied, 'event')} that it has applied stay.` : ''}`}
              run={cancel(job)}
            />
          ),
      }}
    />
  );
}

function Target({ request, generation }: Job) {
  switch (request.kind) {
    case 'replay':
      return <>{rangeInWords(request)}</>;
    case 'repair':
      return <Text>{`key ${request.key}`}</Text>;
    case 'skip':
      return <a href={href('trace', { key: request.event })}>{request.event}</a>;
    default:
      return <>{generation === undefined ? '–' : `generation ${generation}`}</>;
  }
}

function Progress({ request, state, error, startedAt, dryRun, repaired, progress: { read, applied, total } }: Job) {
  const stale = useContext(Stale);
  if (error) return <Text>{error.message}</Text>;
  if (request.kind === 'skip' || state === 'queued') return <>–</>;
  if (repaired) return <>{plural(repaired.changed, 'document')} changed</>;
  const counts = `${figure(read)} read, ${figure(applied)} ${dryRun ? 'to apply' : 'applied'}`;
  if (state === 'done') return <>{counts}</>;
  // The total of a range is guessed from its share of the time, which can be far out.
  const known = read < total && (request.kind !== 'replay' || (request.from === ZERO_ID && request.to === MAX_ID));
  const leftMs = known && !stale && startedAt && read > 0 && ((Date.now() - startedAt) / read) * (total - read);
  return (
    <span class="progress">
      {known ? (
        <progress key="known" aria-label="Events read" max={total} value={read} />
      ) : (
        <progress aria-label="Events read" />
      )}
      {counts}
      {known && ` of ${figure(total)}`}
      {leftMs ? `, about ${roughly(Math.max(leftMs, 1_000))} left` : ''}
    </span>
  );
}
