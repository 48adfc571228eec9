import ms from 'ms';
import { z } from 'zod';
import { configError, quote } from './errors.js';

/** Milliseconds, or text with a unit such as `'250ms'`, `'30s'` or `'7d'`. */
export type Duration = number | string;

const MOST_FAULTS = 20;

function toMilliseconds(value: unknown): number | undefined {
  // `ms` reads '6M' as six minutes. Meant as months, that would have retention delete nearly everything.
  if (typeof value === 'string' && value.endsWith('M')) return undefined;
  const parsed: unknown = typeof value === 'string' && value !== '' ? ms(value as ms.StringValue) : value;
  return typeof parsed === 'number' && parsed >= 0 && parsed <= Number.MAX_SAFE_INTEGER ? Math.ceil(parsed) : undefined;
}

/** A `Duration`, parsed to whole milliseconds. */
export const duration = z
  .custom<Duration>((value) => toMilliseconds(value) !== undefined, {
    error: 'expected milliseconds or a duration such as "250ms", "30s" or "7d"',
  })
  .transform((value) => toMilliseconds(value)!);

export const positiveDuration = duration.refine((value) => value > 0, { error: 'expected a duration above zero' });

export const durationOrForever = z.union([z.literal('forever').transform(() => Infinity), positiveDuration], {
  error: 'expected a duration or "forever"',
});

/** A duration that a Node timer waits for. Node fires a longer timer at once. */
export const timerDuration = duration.refine((value) => value <= ms('24d'), { error: 'expected at most 24 days' });

/** The name of a namespace, group or projection. Names appear in Redis keys, so braces and wildcards are refused. */
export const name = z.string().regex(/^[\w.:-]{1,128}$/, {
  error: 'expected 1 to 128 letters, digits or the characters _ . : -',
});

/** A topic's name has no colon and is no number, since `topic:3` names a partition. */
export const topicName = z.string().regex(/^(?!\d+$)[\w.-]{1,128}$/, {
  error: 'expected 1 to 128 letters, digits or the characters _ . - (not digits alone)',
});

export function callback<Fn>() {
  return z.custom<Fn>((value) => typeof value === 'function', { error: 'expected a function' });
}

/** Parses options, or fails with `INVALID_CONFIG` naming `subject` and each option at fault. */
export function parseOptions<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  subject: string,
): z.output<Schema> {
  const result = schema.safeParse(input, { error: listKnownOptions });
  if (result.success) return result.data;
  const { issues } = result.error;
  const faults = issues.slice(0, MOST_FAULTS).flatMap((issue) => describeIssue(issue, []));
  // A misspelt option gets no `path`: it is a bug in the program, while a bad value may come from the program's user.
  const isMisspelt = issues.some(({ code, path }) => code === 'unrecognized_keys' && path.length === 0);
  const details = isMisspelt ? {} : { path: issues[0]!.path.map(String).join('.') };
  throw configError('bad-option', `${subject}: ${faults.join('; ')}.`, details);
}

function listKnownOptions(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== 'unrecognized_keys' || !(issue.inst instanceof z.ZodObject)) return undefined;
  return noOption(issue.keys, Object.keys(issue.inst.shape));
}

function describeIssue(issue: z.core.$ZodIssue, parent: PropertyKey[]): string[] {
  const path = [...parent, ...issue.path];
  if (issue.code === 'invalid_key') return issue.issues.flatMap((inner) => describeIssue(inner, path));
  if (issue.code === 'invalid_union') {
    // The branch that got furthest into the value is the one that the user meant.
    const meant = issue.errors.find((branch) =>
      branch.some((inner) => inner.path.length > 0 || inner.code === 'unrecognized_keys'),
    );
    if (meant) return meant.flatMap((inner) => describeIssue(inner, path));
  }
  const message = issue.message.replace(/^Invalid (input|option): /, '');
  return [path.length > 0 ? `option ${quote(path.map(String).join('.'))}: ${message}` : message];
}

/** For options that no schema parses. Fails with `INVALID_CONFIG` if an option's name is not in `known`. */
export function assertKnownOptions<Options extends object>(
  options: Options,
  known: readonly (keyof Options & string)[],
  subject: string,
): void {
  if (typeof options !== 'object' || options === null)
    throw configError('bad-option', `${subject}: expected an object of options; it takes ${known.join(', ')}.`);
  const unknown = Object.keys(options).filter((option) => !(known as readonly string[]).includes(option));
  if (unknown.length > 0) throw configError('bad-option', `${subject}: ${noOption(unknown, known)}.`);
}

function noOption(unknown: readonly string[], known: readonly string[]): string {
  return `no option ${unknown.slice(0, MOST_FAULTS).map(quote).join(' or ')}; it takes ${known.join(', ')}`;
}
