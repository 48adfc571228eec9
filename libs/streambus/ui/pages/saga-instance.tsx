import { relative } from '../../src/core/reporting/duration.js';
import { plural } from '../../src/core/reporting/plural.js';
import { change, type Output, readOnly } from '../api.js';
import { payload } from '../format.js';
import { Action, announce, propose } from '../parts/actions.js';
import { Badge, Card, Listing, Loaded, onFields, Problem, Text, When } from '../parts/basics.js';
import { ReleaseOne } from '../parts/remedies.js';
import { Table } from '../parts/table.js';
import { useQuery } from '../query.js';
import { href } from '../route.js';
import { ChangesCard } from './audit.js';

type History = Output<'sagaInstance'>;
type Shown = { saga: string; id: string; steps: number; lastStepAt: string | undefined };

export function InstanceBadge({ ended, stuck, waiting }: Pick<History, 'ended' | 'stuck' | 'waiting'>) {
  return <Badge state={stuck ? 'stuck' : ended ? 'done' : waiting ? 'waiting' : 'running'} />;
}

/** One that `isHeld` is behind a dead letter. */
export function Deadline({ name, dueAt, lost, isHeld }: History['deadlines'][number] & { isHeld: boolean }) {
  return (
    <>
      <Text>{name}</Text> {lost ? `was ${lost}, and will not fire` : <When time={dueAt} />}
      {isHeld && !lost && ', but not while it is stuck'}
    </>
  );
}

export function Instance({ saga, id }: { saga: string; id: string }) {
  return (
    <>
      <Loaded query={useQuery('sagaInstance', { saga, id })}>
        {(history) => <Story saga={saga} history={history} />}
      </Loaded>
      <ChangesCard filter={{ target: `group ${saga}`, text: id }} />
    </>
  );
}

function Story({ saga, history }: { saga: string; history: History }) {
  const { id, ended, state, stuck, deadlines, steps, unhandled } = history;
  const shown = { saga, id, steps: steps.length, lastStepAt: steps.at(-1)?.at };
  const end = async (reason: string) => {
    if (await change('endInstance', shown, reason)) return `Ended ${id}.`;
    throw new Error(`${id} had already ended.`);
  };
  const ref = stuck?.deadLetter;
  return (
    <Card
      title={
        <>
          {saga} <Text>{id}</Text> <InstanceBadge {...history} />
        </>
      }
      aside={
        <>
          <a href={href('trace', { topic: `saga.${saga}`, key: id })}>Trace</a>
          {!ended && (
            <Action
              verb="End instance"
              look="danger"
              question={`End ${id} of ${saga} for good? No step runs and nothing is undone. That drops ${plural(deadlines.length, 'deadline')}, and ${plural(unhandled.length, 'event')} that it has not handled.`}
              run={end}
            />
          )}
        </>
      }
    >
      <div class="body">
        {stuck && (
          <Problem>
            <Text>{stuck.reason}</Text>
            <div class="actions">{ref && <ReleaseOne group={saga} of={ref} />}</div>
          </Problem>
        )}
        <Listing title="State" text={payload(JSON.stringify(state))} />
        {deadlines.map((deadline) => (
          <div key={deadline.name}>
            Deadline <Deadline {...deadline} isHeld={ref !== undefined} />
            {!readOnly && <MoveDeadline shown={shown} name={deadline.name} />}
          </div>
        ))}
      </div>
      <Table
        rows={[...steps, ...unhandled.map((step) => ({ ...step, methods: [], published: [] }))].map((step, place) => ({
          place,
          ...step,
        }))}
        keyOf={({ place }) => String(place)}
        empty="No steps."
        columns={{
          When: ({ at }) => <When time={at} />,
          On: ({ on }) => <Text>{on}</Text>,
          Ran: ({ methods }) => methods.join(', ') || 'no step',
          Published: ({ published }) => <Text>{published.join(', ') || null}</Text>,
        }}
      />
    </Card>
  );
}

function MoveDeadline({ shown, name }: { shown: Shown; name: string }) {
  const ask = ({ time }: Record<string, string>) => {
    const at = new Date(time ?? Date.now()).toJSON() as string | null;
    if (at === null) return announce({ text: 'That is no time.', failed: true });
    propose({
      verb: 'Move deadline',
      question: `Have the deadline ${name} of ${shown.id} fire at ${at}, which is ${relative(at)}? Its step then runs, with all that it publishes.`,
      async run(reason) {
        await change('moveDeadline', { ...shown, deadline: name, at }, reason);
        return `Moved the deadline ${name}.`;
      },
    });
  };
  return (
    <form class="fields" onSubmit={onFields(ask)}>
      <label>
        New local time. Leave it empty to fire at once. <input name="time" type="datetime-local" />
      </label>
      <button>Move deadline</button>
    </form>
  );
}
