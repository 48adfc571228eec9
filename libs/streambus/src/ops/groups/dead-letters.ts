import { z } from 'zod';
import { sleep } from '../../core/time/clock.js';
import type { DeadLetter } from '../../core/consuming/dead-letter.js';
import { configError, quote, StreamBusError } from '../../core/errors.js';
import { dedupField } from '../../core/events/entry.js';
import { parseOptions } from '../../core/options.js';
import { compareIds, previousId } from '../../core/log/stream-id.js';
import { DEADLINE } from '../../core/sagas/history.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { deadLetterOf, type DeadRow } from '../../redis/consuming/dead-row.js';
import type { GroupControl } from '../../redis/control/group-control.js';
import { type Effect, MOST_EVENTS, recorded } from '../audit/recorded.js';
import { noteLostDeadlines } from '../sagas/lost-deadlines.js';
import { businessIdOf, readEntry } from '../topics/entries.js';
import { type PageQuery, pageSchema } from './paging.js';
import { type Located, placeOf, type RecordedGroup } from './recorded-group.js';

/** Chooses the dead letters that match every field given. Filtering by `type` or `error` scans the dead letters. */
export interface DeadLetterFilter {
  /** The exact event type. */
  type?: string;
  /** The exact key. */
  key?: string;
  /** Text that the error message contains, ignoring case. */
  error?: string;
  /** The exact error message, as `countDeadLetters` gives it. */
  wholeError?: string;
  /** Only dead letters that block the later events of their key. */
  holding?: boolean;
}

/** Which dead letters to list, and which page of them. */
export type DeadLetterQuery = DeadLetterFilter & PageQuery;

/** Dead letters by ID or `ref`, or all that match a filter. */
export type DeadLetterChoice = readonly string[] | DeadLetterFilter;

/** How much to redrive, and how fast. */
export interface RedriveOptions {
  /** The maximum number of dead letters per second. Default: as fast as Redis takes them. */
  rate?: number;
  /** The maximum number of dead letters in total, taking each stream's oldest first. */
  limit?: number;
  /** Stops the redrive, which then fails with `CANCELLED`. Dead letters already redriven stay redriven. */
  signal?: AbortSignal;
  /** Called with the number redriven so far. */
  onProgress?: (redriven: number) => void;
}

/** How many dead letters have one error. */
export interface DeadLetterCount {
  /** The error message. Beyond 1,000 different messages, the rest are counted under null. */
  error: string | null;
  count: number;
}

/** The dead letters that a choice matched at one moment. Up to `diedBy`, an equal count means the same letters. */
export interface LetterCount {
  count: number;
  /** When the last of them died, by Redis's clock. */
  diedBy: number;
  /** How many events wait behind them, and (`deadlines`) how many of the letters are deadlines of a saga. */
  behind: number;
  deadlines: number;
}

type Release = 'redrive' | 'skip';

const STEP = 200;

const MAX_ERRORS = 1_000;
const paceSchema = z.strictObject({
  rate: z.number().positive().default(Infinity),
  limit: z.int().min(1).default(Infinity),
});
export const filterSchema = z
  .strictObject({ type: z.string(), key: z.string(), error: z.string(), wholeError: z.string(), holding: z.boolean() })
  .partial();
const querySchema = filterSchema.extend(pageSchema.shape);

/** Lists and releases one group's dead letters, in steps that never hold Redis for long. */
export class DeadLetters {
  constructor(
    private readonly env: BusEnv,
    private readonly group: RecordedGroup,
  ) {}

  async list(query: DeadLetterQuery): Promise<DeadLetter[]> {
    const { after, limit, ...filter } = parseOptions(querySchema, query, 'Listing dead letters');
    const page: DeadLetter[] = [];
    const step = Object.keys(filter).length > 0 ? STEP : Math.min(limit, STEP);
    for (const { target, after: afterId } of this.group.streamsAfter(after)) {
      for await (const rows of this.scan(target, filter, afterId, step)) {
        page.push(...(await Promise.all(rows.slice(0, limit - page.length).map((row) => this.describe(target, row)))));
        if (page.length === limit) return page;
      }
    }
    return page;
  }

  async find(ref: string): Promise<DeadLetter> {
    const found = await this.locate(ref);
    const [letter] = found ? await this.list({ after: placeOf(found.target, previousId(found.id)).ref, limit: 1 }) : [];
    if (letter && letter.id === found?.id) return letter;
    throw new StreamBusError(
      'NOT_FOUND',
      `Group "${this.group.name}" has no dead letter ${quote(ref)}. It may have been redriven or skipped.`,
    );
  }

  /** Returns how many were redriven or skipped. An ID that is not a dead letter is not counted. */
  release(choice: DeadLetterChoice, action: Release, options: RedriveOptions = {}, diedBy?: number): Promise<number> {
    const change = { action, target: `group ${this.group.name}`, details: detailsOf(choice) };
    return recorded(this.env, change, (effect) =>
      this.group.afterEarlierChanges(() => this.releaseAll({ choice, action, diedBy }, options, effect)),
    );
  }

  private async releaseAll(
    { choice, action, diedBy }: { choice: DeadLetterChoice; action: Release; diedBy: number | undefined },
    options: RedriveOptions,
    effect: Effect,
  ): Promise<number> {
    const events: string[] = (effect.events = []);
    const { clock } = this.env;
    const { signal, onProgress, ...pace } = options;
    const { rate, limit } = parseOptions(paceSchema, pace, 'Redriving');
    const step = Math.min(STEP, Math.ceil(rate / 10));
    const request = { redrive: action === 'redrive', ledgered: this.group.record.ledger === 'redis', diedBy };
    let [released, nextAt] = [0, 0];
    for await (const [target, ids] of isList(choice) ? this.named(choice) : this.matching(choice, action)) {
      while (ids.length > 0 && released < limit) {
        if (nextAt > clock.now()) await sleep(clock, nextAt - clock.now(), signal);
        if (signal?.aborted)
          throw new StreamBusError('CANCELLED', `The redrive was cancelled after ${plural(released, 'dead letter')}.`);
        const part = ids.splice(0, Math.min(step, limit - released));
        nextAt = clock.now() + (1_000 * part.length) / rate;
        if (action === 'skip') await noteLostDeadlines(this.env, target.stream, part, 'skipped');
        released += await target.releaseDead({ ...request, ids: part });
        effect.count = released;
        events.push(...part.slice(0, MOST_EVENTS - events.length).map((id) => placeOf(target, id).ref));
        onProgress?.(released);
      }
      if (released >= limit) break;
    }
    return released;
  }

  /** Leaves out those that died after `diedBy`. */
  async survey(choice: DeadLetterChoice, diedBy = Infinity): Promise<LetterCount> {
    const survey = { count: 0, diedBy: 0, behind: 0, deadlines: 0 };
    for await (const rows of this.rowsOf(choice)) {
      for (const { letter, behind } of rows) {
        if (letter.at > diedBy) continue;
        survey.count++;
        survey.behind += Math.max(0, behind);
        if (letter.type === DEADLINE) survey.deadlines++;
        survey.diedBy = Math.max(survey.diedBy, letter.at);
      }
    }
    return survey;
  }

  /** The `ref` of each one whose ledger record names the business ID. */
  async withBusinessId(businessId: string): Promise<string[]> {
    const refs: string[] = [];
    for (const target of this.group.targets)
      for await (const rows of this.scan(target, {}, undefined))
        for (const { id, letter } of rows)
          if (letter.type !== undefined && letter.field === dedupField(letter.type, businessId))
            refs.push(placeOf(target, id).ref);
    return refs;
  }

  /** The most frequent first. */
  async countByError(input: DeadLetterFilter): Promise<DeadLetterCount[]> {
    const filter = parseOptions(filterSchema, input, 'Counting dead letters');
    const counts = new Map<string | null, number>();
    for await (const rows of this.rowsOf(filter)) {
      for (const { letter } of rows) {
        const error = counts.has(letter.error) || counts.size < MAX_ERRORS ? letter.error : null;
        counts.set(error, (counts.get(error) ?? 0) + 1);
      }
    }
    return Array.from(counts, ([error, count]) => ({ error, count })).toSorted((a, b) => b.count - a.count);
  }

  private async *rowsOf(choice: DeadLetterChoice): AsyncGenerator<DeadRow[]> {
    if (!isList(choice)) {
      for (const target of this.group.targets) yield* this.scan(target, choice, undefined);
      return;
    }
    for await (const [target, ids] of this.named(choice)) {
      yield (await Promise.all(ids.map((id) => target.deadLetters({ after: previousId(id), limit: 1 })))).flat();
    }
  }

  private locate(ref: string): Promise<Located | undefined> {
    return this.group.locate(ref, ({ target, id }) => target.isDead(id));
  }

  private async *named(refs: readonly string[]): AsyncGenerator<[GroupControl, string[]]> {
    // All are looked up first, so a bad one changes nothing.
    const found = await Promise.all(refs.map((ref) => this.locate(ref)));
    for (const target of this.group.targets) {
      const ids = found.flatMap((each) => (each?.target === target ? each.id : [])).toSorted(compareIds);
      for (let first = 0; first < ids.length; first += STEP) yield [target, ids.slice(first, first + STEP)];
    }
  }

  private async *matching(input: DeadLetterFilter, action: Release): AsyncGenerator<[GroupControl, string[]]> {
    const filter = parseOptions(filterSchema, input, 'Choosing dead letters');
    if (action === 'skip') refuseBlank(Object.keys(input), filter);
    // Ignore letters newer than this call: a freed key's next event may die too, and the operator did not choose it.
    const startedAt = await Promise.all(this.group.targets.map((target) => target.now()));
    for (const [place, target] of this.group.targets.entries()) {
      for await (const rows of this.scan(target, filter, undefined)) {
        yield [target, rows.filter(({ letter }) => letter.at <= startedAt[place]!).map(({ id }) => id)];
      }
    }
  }

  private async *scan(
    target: GroupControl,
    filter: DeadLetterFilter,
    from: string | undefined,
    step = STEP,
  ): AsyncGenerator<DeadRow[]> {
    for (let after = from; ;) {
      const request = { after, limit: step, holding: filter.holding, key: filter.key?.toWellFormed() };
      const rows = await target.deadLetters(request);
      const verdicts = await Promise.all(rows.map((row) => this.matches(target, row, filter)));
      yield rows.filter((_, place) => verdicts[place]);
      if (rows.length < step) return;
      after = rows.at(-1)!.id;
    }
  }

  private async matches(
    target: GroupControl,
    { id, letter, behind }: DeadRow,
    filter: DeadLetterFilter,
  ): Promise<boolean> {
    if (filter.holding && behind < 0) return false;
    if (filter.error !== undefined && !letter.error.toLowerCase().includes(filter.error.toLowerCase())) return false;
    if ((filter.wholeError ?? letter.error) !== letter.error) return false;
    if (filter.type === undefined && filter.key === undefined) return true;
    // The letter of an event that killed its process was written without reading the entry.
    const found = letter.type === undefined ? await readEntry(this.env, target.stream, id) : letter;
    return (filter.type ?? found?.type) === found?.type && (filter.key ?? found?.key) === found?.key;
  }

  private async describe({ stream }: GroupControl, row: DeadRow): Promise<DeadLetter> {
    const entry = await readEntry(this.env, stream, row.id);
    return deadLetterOf(stream, row, entry && { ...entry, businessId: businessIdOf(entry) });
  }
}

/** What the audit log records of a choice. The error text is left out, since it may hold personal data. */
function detailsOf(choice: DeadLetterChoice): Record<string, unknown> {
  if (isList(choice)) return { ids: choice.slice(0, MOST_EVENTS).join(' ') };
  const { type, key, error, wholeError, holding } = choice ?? {};
  return { type, key, holding, byError: (error ?? wholeError) === undefined ? undefined : true };
}

function isList(choice: DeadLetterChoice): choice is readonly string[] {
  return Array.isArray(choice);
}

// `{ key: undefined }`, as from an unset variable, must not discard every dead letter as `{}` does.
function refuseBlank(names: string[], { type, key, error, wholeError, holding }: DeadLetterFilter): void {
  if (names.length === 0 || type !== undefined || key !== undefined || error || wholeError || holding) return;
  throw configError(
    'bad-option',
    `The filter by ${names.join(' and ')} is blank, and would discard every dead letter. Give it a value, or pass {} to mean all.`,
  );
}
