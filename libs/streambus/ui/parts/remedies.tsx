import { plainLines } from '../../src/core/reporting/plain-text.js';
import { plural } from '../../src/core/reporting/plural.js';
import { change, type Input, type Output, read } from '../api.js';
import { total } from '../format.js';
import { useQuery } from '../query.js';
import { Action } from './actions.js';
import { Listing, Loaded } from './basics.js';
import { countDeadlines, deadlineWarning, nameOf, type Stored } from './event.js';

interface ReleaseProps extends Omit<Input<'redrive'>, 'shown'> {
  shown: Output<'survey'>;
  /** Follows the verb on each button, as in "Redrive all". */
  scope?: string;
  /** The letters in words. */
  subject: string;
}

/** Redrive and skip. */
export function Release({ scope, subject, ...input }: ReleaseProps) {
  const release = (call: 'redrive' | 'skip', done: string) => async (reason: string) => {
    const count = await change(call, input, reason);
    const said = `${done} ${plural(count, 'dead letter')}`;
    if (count === input.shown.count) return `${said}.`;
    throw new Error(`${said} of ${input.shown.count}. Someone else has just dealt with the rest.`);
  };
  const { behind, deadlines } = input.shown;
  const then = behind > 0 ? ` The ${plural(behind, 'event')} held behind will then run.` : '';
  return (
    <>
      <Action
        verb={scope ? `Redrive ${scope}` : 'Redrive'}
        look={scope ? undefined : 'primary'}
        question={`Run ${subject} again in ${input.group}?${then}`}
        run={release('redrive', 'Redrove')}
      />
      <Action
        verb={scope ? `Skip ${scope}` : 'Skip'}
        look="danger"
        question={`Discard ${subject} for good? ${input.group} will never finish that work.${then}${deadlineWarning(deadlines)}`}
        run={release('skip', 'Skipped')}
      />
    </>
  );
}

/** `letters` are those on the page, each with the time of its death. */
export function ReleaseListed({
  group,
  letters,
  scope,
}: {
  group: string;
  letters: (Stored & { at: string; waiting: number })[];
  scope?: string;
}) {
  const names = letters.map(nameOf).join(', ');
  return (
    <Release
      group={group}
      letters={letters.map(({ ref }) => ref)}
      shown={{
        count: letters.length,
        diedBy: Math.max(...letters.map(({ at }) => Date.parse(at))),
        behind: total(letters, 'waiting'),
        deadlines: countDeadlines(letters),
      }}
      scope={scope}
      subject={letters.length === 1 ? names : `${plural(letters.length, 'dead letter')} (${names})`}
    />
  );
}

export function CancelEvent({ group, event }: { group: string; event: Stored }) {
  const { topic, ref } = event;
  const name = nameOf(event);
  const run = async (reason: string) => {
    if (!(await change('cancel', { group, ref }, reason)))
      throw new Error(`${name} is neither waiting nor running, so nothing was done.`);
    const trace = await read('trace', { topic, key: ref, limit: 1 }).catch(() => undefined);
    const steps = trace?.events.find((traced) => traced.ref === ref)?.steps;
    const state = steps?.find((step) => step.kind === 'group' && step.name === group)?.state;
    if (state === 'cancelled') return `Cancelled ${name}.`;
    if (state === 'done') return `${name} counts as done: its handler returned.`;
    return `Told ${group} to stop ${name}. Its trace will show how it ends.`;
  };
  const question = `Cancel ${name} in ${group}? If it waits, it is dropped. If it runs, its handler is told to stop, and one that returns all the same has succeeded.${deadlineWarning(countDeadlines([event]))}`;
  return <Action verb="Cancel event" look="danger" question={question} run={run} />;
}

/** For one letter of which the page knows only the place. */
export function ReleaseOne({ group, of }: { group: string; of: string }) {
  const { data } = useQuery('deadLetter', { group, ref: of });
  return data ? <ReleaseListed group={group} letters={[data]} /> : null;
}

export function LetterStack({ group, of }: { group: string; of: string }) {
  return (
    <Loaded query={useQuery('deadLetter', { group, ref: of }, 30_000)}>
      {({ stack, error }) => <Listing title={stack === null ? 'Error' : 'Stack'} text={plainLines(stack ?? error)} />}
    </Loaded>
  );
}
