import { plainLines } from '../../src/core/reporting/plain-text.js';
import { plural } from '../../src/core/reporting/plural.js';
import { change, type Input, type Projection, read } from '../api.js';
import { Action, announce, propose } from '../parts/actions.js';
import { Listing, Loaded, onFields, Text } from '../parts/basics.js';
import { useQuery } from '../query.js';
import { amend, route } from '../route.js';
import { rangeInWords } from './jobs.js';

function starter({ name, generation }: Projection, job: Input<'startJob'>['job'], what: string = job.kind) {
  return async () => {
    await change('startJob', { name, job, shown: { generation } });
    return `Queued the ${what} of ${name}. Its row shows how it goes.`;
  };
}

export function Generations(projection: Projection) {
  const { name, generation = 0, previousGeneration: previous, jobs } = projection;
  const rebuild = `Fill a new generation of ${name}, and switch readers to it from generation ${generation}?`;
  return (
    <>
      <Action verb="Rebuild" question={rebuild} run={starter(projection, { kind: 'rebuild' })} />
      {jobs[0]?.error?.code === 'HISTORY_TRIMMED' && (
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
  return (
    <form class="fields" aria-label={`Replay ${name}`} onSubmit={submit}>
      <label>
        From <input name="from" placeholder="The start, an ID or 2026-01-31T09:00Z" />
      </label>
      <label>
        To <input name="to" placeholder="The end, an ID or a time with its zone" />
      </label>
      <label>
        Events a second <input name="rate" type="number" min={1} placeholder="No limit" />
      </label>
      <button class="primary">Replay</button>
      <button name="dryRun" value="yes">
        Dry run
      </button>
    </form>
  );
}

export function RepairForm(projection: Projection) {
  const { name } = projection;
  const key = route().repair === name ? route().key : undefined;
  return (
    <>
      <form
        class="fields"
        aria-label={`Repair ${name}`}
        onSubmit={onFields((fields) => amend({ repair: name, key: fields.key }, 'step'))}
      >
        <label>
          Key to repair <input name="key" required defaultValue={key ?? ''} placeholder="For a perKey projection" />
        </label>
        <button>Preview repair</button>
      </form>
      {key !== undefined && <RepairPlan projection={projection} of={key} />}
    </>
  );
}

function RepairPlan({ projection, of: key }: { projection: Projection; of: string }) {
  const { name } = projection;
  const text = (value: unknown) => (value === undefined ? '(none)' : plainLines(JSON.stringify(value, null, 2)));
  return (
    <Loaded query={useQuery('repairPlan', { name, key }, 60_000)}>
      {({ changed, applied, documents = [] }) => (
        <>
          <div class="toolbar stalled">
            <span>
              From {plural(applied, 'event')} of key <Text>{key}</Text>, a repair would change{' '}
              {plural(changed, 'document')}.
            </span>
            {changed > 0 && (
              <Action
                verb="Repair"
                look="primary"
                question={`Make the documents of key ${key} in ${name} anew, from its events and today's code?`}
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
      )}
    </Loaded>
  );
}
