import { type Command, InvalidArgumentError, Option } from 'commander';
import { parseRange } from '../core/log/range.js';
import { duration } from '../core/options.js';
import { parseEventRef } from '../core/topic.js';

/** The command line is at fault, and nothing was done. It ends in exit code 2. */
export class UsageError extends Error {
  readonly code = 'USAGE';
}

/** Adds a command whose help ends with examples. Its list entry is the first sentence of `description`. */
export function define(parent: Command, usage: string, description: string, examples: string[]): Command {
  return parent
    .command(usage)
    .summary(description.split(/\.(?: |$)/)[0]!)
    .description(description)
    .addHelpText('after', examplesText(examples));
}

export function examplesText(examples: string[]): string {
  return `\nExamples:\n${examples.map((example) => `  streambus ${example}`).join('\n')}`;
}

export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    const upTo = max === Number.MAX_SAFE_INTEGER ? '' : ` to ${max}`;
    throw new InvalidArgumentError(`Give a whole number from ${min}${upTo}.`);
  };
}

export function durationWithUnit(text: string): number {
  const { data } = duration.safeParse(text);
  // A bare 30 would be 30 ms, and as a retention would empty the topic.
  if (data && /[a-z]$/i.test(text)) return data;
  throw new InvalidArgumentError('Give a duration with its unit, such as 90s, 12h or 30d.');
}

export function bound(option: 'from' | 'to'): (text: string) => string {
  return (text) => {
    try {
      parseRange(...(option === 'from' ? [text] : ['-', text]));
      return text;
    } catch (error) {
      throw new InvalidArgumentError((error as Error).message);
    }
  };
}

export function checkEventRefs(refs: string[]): void {
  const bad = refs.find((ref) => !parseEventRef(ref));
  if (bad === undefined) return;
  throw new UsageError(`"${bad}" names no event. Give its ID, such as 1766692800000-0, or topic[:partition]/id.`);
}

export function limitOption(fallback: number, max = 1_000): Option {
  return new Option('--limit <n>', 'show at most this many').argParser(wholeNumber(1, max)).default(fallback);
}

export function afterOption(): Option {
  return new Option('--after <id>', "show the next page: give the previous page's last event");
}

export function appOption(purpose: string): Option {
  return new Option('--app <file>', `a compiled file that exports the application's root module, ${purpose}`);
}
