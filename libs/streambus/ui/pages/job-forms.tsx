import { useRef, useState } from 'preact/hooks';
import { plainLines } from '../../src/core/reporting/plain-text.js';
import { plural } from '../../src/core/reporting/plural.js';
import { change, type Input, type Output, preview, type Projection, read } from '../api.js';
import { Action, announce, propose } from '../parts/actions.js';
import { Listing, onFields, Problem, Text } from '../parts/basics.js';
import { amend, amended, route } from '../route.js';
import { rangeInWords } from './jobs.js';

function starter(projection: Projection, job: Input<'startJob'>['job'], what: string = job.kind) {
  const { name, generation, previousGeneration: previous } = projection;
  return async (reason: string) => {
    await change('startJob', { name, job, shown: { generation, previous } }, reason);
    return `Queued the ${what} of ${name}. Its row shows how it goes.`;
  };
}

export function Generations(projection: Projection) {
  const { name, generation = 0, previousGeneration: previous, jobs, streams } = projection;
  const lacksHistory = jobs[0]?.error?.code === 'HISTORY_TRIMMED' || streams.some(({ skipped }) => skipped);
  const rebuild = `Fill a new generation of ${name}, and switch readers to it from generation ${generation}?`;
  return (
    <>
      <Action verb="Rebuild" question={rebuild} run={starter(projection, { kind: 'rebuild' })} />
      {lacksHistory && (
        <Action
          verb="Rebuild from oldest"
          look="danger"
          question={`${rebuild} It will lack every event that has been trimmed.`}
          run={starter(projection, { kind: 'rebuild', from: 'oldest' })}
        />
      )}
      {previous !== undefined && (
        <Action
          verb={`Roll ${previous < generation ? 'back' : 'forward'} to generation ${previous}`}
          question={`Switch readers of ${name} from generation ${generation} to generation ${previous}?`}
          run={starter(projection, { kind: 'rollback' }, 'switch')}
        />
      )}
    </>
  );
}

export function ReplayForm(projection: Projection) {
  const { name } = projection;
  const ask = async ({ from, to, rate, dryRun }: Record<string, string>) => {
    const bounds = { from: from?.trim(), to: to?.trim() };
    const range = rangeInWords(await read('range', { name, ...bounds }));
    const job = { kind: 'replay', ...bounds, rate: rate ? Number(rate) : undefined, dryRun: !!dryRun } as const;
    propose({
      verb: dryRun ? 'Dry run' : 'Replay',
      question: dryRun
        ? `Count what ${name} lacks ${range}? Nothing is applied.`
        : `Apply what ${name} lacks ${range}?`,
      run: starter(projection, job, dryRun ? 'dry run' : 'replay'),
    });
  };
  const submit = onFields(
    (fields) => void ask(fields).catch(({ message }: Error) => announce({ text: message, failed: true })),
  );
  // In the address, with no step for Back and no new drawing.
  const kept = (field: string) => ({
    name: field,
    defaultValue: route()[`${field}.${name}`] ?? '',
    onInput: ({ currentTarget }: { currentTarget: HTMLInputElement }) =>
      history.replaceState(null, '', amended({ [`${field}.${name}`]: currentTarget.value })),
  });
  return (
    <form class="fields" aria-label={`Replay ${name}`} onSubmit={submit}>
      <label>
        From <input {...kept('from')} placeholder="The start, an ID or 2026-01-31T09:00Z" />
      </label>
      <label>
        To <input {...kept('to')} placeholder="The end, an ID or a time with its zone" />
      </label>
      <label>
        Events a second <input {...kept('rate')} type="number" min={1} placeholder="No limit" />
      </label>
      <button class="primary">Replay</button>
      <button name="dryRun" value="yes">
        Dry run
      </button>
    </form>
  );
}

type Preview = { key: string; plan?: Output<'repairPlan'>; error?: string };

export function RepairForm(projection: Projection) {
  const { name } = projection;
  const [shown, setShown] = useState<Preview>();
  const turn = useRef(0);
  const ask = ({ key = '' }: Record<string, string>) => {
    const own = ++turn.current;
    const settle = (outcome: Omit<Preview, 'key'>) => own === turn.current && setShown({ key, ...outcome });
    amend({ repair: name, key }, 'detail');
    settle({});
    preview('repairPlan', { name, key }).then(
      (plan) => settle({ plan }),
      ({ message }: Error) => settle({ error: message }),
    );
  };
  const dismiss = () => {
    turn.current++;
    setShown(undefined);
  };
  return (
    <>
      <form class="fields" aria-label={`Repair ${name}`} onSubmit={onFields(ask)}>
        <label>
          Key to repair <input name="key" required defaultValue={(route().repair === name && route().key) || ''} />
        </label>
        <button>Preview repair</button>
      </form>
      {shown?.error && (
        <Problem>
          <Text>{shown.error}</Text>
        </Problem>
      )}
      {shown && !shown.error && !shown.plan && (
        <div class="toolbar stalled">
          <span class="muted">Making the preview…</span>
          <button onClick={dismiss}>Stop waiting</button>
        </div>
      )}
      {shown?.plan && <RepairPlan projection={projection} of={shown.key} plan={shown.plan} />}
    </>
  );
}

function RepairPlan({ projection, of: key, plan }: { projection: Projection; of: string; plan: Output<'repairPlan'> }) {
  const { changed, applied, documents = [] } = plan;
  const text = (value: unknown) => (value === undefined ? '(none)' : plainLines(JSON.stringify(value, null, 2)));
  return (
    <>
      <div class="toolbar stalled">
        <span>
          From {plural(applied, 'event')} of key <Text>{key}</Text>, a repair would change {plural(changed, 'document')}
          .
        </span>
        {changed > 0 && (
          <Action
            verb="Repair"
            look="primary"
            question={`Make the documents of key ${key} in ${projection.name} anew, from its events and today's code? The preview changed ${plural(changed, 'document')}.`}
            run={starter(projection, { kind: 'repair', key })}
          />
        )}
      </div>
      {documents.map(({ id, before, after }) => (
        <div key={id} class="listings">
          <Listing title={plainLines(`${id} now`)} text={text(before)} />
          <Listing title={plainLines(`${id} after the repair`)} text={text(after)} />
        </div>
      ))}
    </>
  );
}
