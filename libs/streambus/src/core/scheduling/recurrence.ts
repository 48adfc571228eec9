import { Cron } from 'croner';
import { z } from 'zod';
import { configError, quote } from '../errors.js';
import type { EventMeta } from '../events/entry.js';
import { describeFailure } from '../reporting/failure.js';
import { type Duration, parseOptions } from '../options.js';
import { scheduleDelay } from './schedule.js';

/** When an event recurs: by a cron expression (5 fields, or 6 with seconds), or at an interval from the first call. */
export type RepeatOptions = (
  | { cron: string; /** An IANA name, such as `'Europe/London'`. Default `'UTC'`. */ timeZone?: string; every?: never }
  | { every: Duration; cron?: never; timeZone?: never }
) & {
  /** Which missed occurrences are published after a downtime in which no process could publish. Default `'latest'`. */
  missed?: 'latest' | 'all' | 'none';
  /** Stored beside each occurrence's payload. */
  meta?: EventMeta;
};

export type Recurrence = { cron: string; timeZone: string } | { everyMs: number };

/** The length limit leaves room for the due time in an occurrence's business ID. */
export const seriesName = z.string().regex(/^[^\p{C}]{1,100}$/u, { error: 'expected 1 to 100 printable characters' });

/** Every three-letter zone name in the IANA database. */
const THREE_LETTER_ZONES = new Set('CET EET EST GMT HST MET MST PRC ROC ROK UCT UTC WET'.split(' '));

const optionsSchema = z
  .strictObject(
    {
      cron: z.string().optional(),
      timeZone: z.string().refine(isTimeZone, { error: 'expected an IANA name, such as "Europe/London"' }).optional(),
      every: scheduleDelay.refine((ms) => ms >= 10, { error: 'expected at least 10 ms' }).optional(),
      missed: z.enum(['latest', 'all', 'none']).default('latest'),
      meta: z.unknown().optional(),
    },
    { error: (issue) => (issue.code === 'invalid_type' ? 'expected { cron } or { every }' : undefined) },
  )
  .refine(({ cron, every }) => (cron === undefined) !== (every === undefined), {
    error: 'expected either "cron" or "every"',
  })
  .refine(({ timeZone, every }) => timeZone === undefined || every === undefined, {
    error: '"timeZone" goes only with "cron"',
  });

/** Fails with `INVALID_CONFIG`, naming `subject`. */
export function parseRecurrence(options: RepeatOptions, subject: string) {
  const { cron, timeZone = 'UTC', every, missed } = parseOptions(optionsSchema, options, subject);
  if (cron === undefined) return { recurrence: { everyMs: every! }, missed };
  const recurrence = { cron: cron.trim(), timeZone };
  const fault = faultOf(recurrence);
  if (!fault) return { recurrence, missed };
  throw configError(
    'bad-option',
    `${subject}: option "cron": ${quote(cron)} ${fault}. Give five fields, such as "0 3 * * *".`,
    { path: 'cron' },
  );
}

/** The first occurrence after `ms`, or Infinity if there is none. For an interval, `ms` must be an occurrence. */
export function nextAfter(recurrence: Recurrence, ms: number): number {
  if ('everyMs' in recurrence) return ms + recurrence.everyMs;
  // By default the library treats "30 2,14 * * *" as an interval, which a clock change would skip or repeat.
  const cron = new Cron(recurrence.cron, { timezone: recurrence.timeZone, fixedTimeRule: 'no-wildcard' });
  return cron.nextRun(new Date(ms))?.getTime() ?? Infinity;
}

/** The last occurrence before `limit`. `first` must be an occurrence before `limit`. */
export function lastBefore(recurrence: Recurrence, first: number, limit: number): number {
  if ('everyMs' in recurrence) return limit - 1 - ((limit - 1 - first) % recurrence.everyMs);
  let [last, beyond] = [first, limit];
  while (beyond - last > 1_000) {
    const middle = Math.floor((last + beyond) / 2);
    const next = nextAfter(recurrence, middle);
    if (next < limit) last = next;
    else beyond = middle;
  }
  const next = nextAfter(recurrence, last);
  return next < limit ? next : last;
}

function faultOf(recurrence: Extract<Recurrence, { cron: string }>): string | undefined {
  // The library would parse text with a colon as a single date.
  if (recurrence.cron.includes(':')) return 'is no cron text';
  try {
    return nextAfter(recurrence, Date.now()) === Infinity ? 'never comes' : undefined;
  } catch (error) {
    return `is no cron text (${describeFailure(error).message.replace(/^CronPattern: |\.$/g, '')})`;
  }
}

/** Stricter than `Intl`, which also accepts offsets and non-IANA names: its "BST" is Bangladesh and "IST" is India. */
export function isTimeZone(timeZone: string): boolean {
  if (/^([^a-z]|SystemV\/)/i.test(timeZone)) return false;
  if (timeZone.length === 3 && !THREE_LETTER_ZONES.has(timeZone.toUpperCase())) return false;
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone }));
  } catch {
    return false;
  }
}
