import { plainLines } from '../../src/core/reporting/plain-text.js';
import { plural } from '../../src/core/reporting/plural.js';
import { change, type Input, read } from '../api.js';
import { useQuery } from '../query.js';
import { Action } from './actions.js';
import { Listing, Loaded } from './basics.js';
import { nameOf, type Stored } from './event.js';

interface ReleaseProps extends Required<Input<'redrive'>> {
  /** Follows the verb on each button, as in "Redrive all". */
  scope?: string;
  /** The letters in words. */
  subject: string;
}

/** Redrive and skip. */
export function Release({ scope, subject, ...input }: ReleaseProps) {
  const release = (call: 'redrive' | 'skip', done: string) => async () => {
    const count = await change(call, input);
    const said = `${done} ${plural(count, 'dead letter')}`;
    if (count === input.shown.count) return `${said}.`;
    throw new Error(`${said} of ${input.shown.count}. Someone else has just dealt with the rest.`);
  };
  return (
    <>
      <Action
        verb={scope ? `Redrive ${scope}` : 'Redrive'}
        look={scope ? undefined : 'primary'}
        question={`Run ${subject} again in ${input.group}?`}
        run={release('redrive', 'Redrove')}
      />
      <Action
        verb={scope ? `Skip ${scope}` : 'Skip'}
        look="danger"
        question={`Discard ${subject} for good? ${input.group} will never finish that work.`}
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
  letters: (Stored & { at: string })[];
  scope?: string;
}) {
  const names = letters.map(nameOf).join(', ');
  return (
    <Release
      group={group}
      letters={letters.map(({ ref }) => ref)}
      shown={{ count: letters.length, diedBy: Math.max(...letters.map(({ at }) => Date.parse(at))) }}
      scope={scope}
      subject={letters.length === 1 ? names : `${plural(letters.length, 'dead letter')} (${names})`}
    />
  );
}

export function CancelEvent({ group, event }: { group: string; event: Stored }) {
  const { topic, ref } = event;
  const name = nameOf(event);
  const run = async () => {
    if (!(await change('cancel', { group, ref })))
      throw new Error(`${name} is neither waiting nor running, so nothing was done.`);
    const trace = await read('trace', { topic, key: ref, limit: 1 }).catch(() => undefined);
    const steps = trace?.events.find((traced) => traced.ref === ref)?.steps;
    const state = steps?.find((step) => step.kind === 'group' && step.name === group)?.state;
    if (state === 'cancelled') return `Cancelled ${name}.`;
    if (state === 'done') return `${name} counts as done: its handler returned.`;
    return `Told ${group} to stop ${name}. Its trace will show how it ends.`;
  };
  const question = `Cancel ${name} in ${group}? If it waits, it is dropped. If it runs, its handler is told to stop, and one that returns all the same has succeeded.`;
  return <Action verb="Cancel event" look="danger" question={question} run={run} />;
}

export function LetterStack({ group, of }: { group: string; of: string }) {
  return (
    <Loaded query={useQuery('deadLetter', { group, ref: of }, 30_000)}>
      {({ stack, error }) => <Listing title={stack === null ? 'Error' : 'Stack'} text={plainLines(stack ?? error)} />}
    </Loaded>
  );
}
