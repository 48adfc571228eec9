import { z } from 'zod';
import { configError, quote, StreamBusError } from '../../core/errors.js';
import { fieldsToRecord } from '../../core/events/entry.js';
import { parseOptions } from '../../core/options.js';
import { compareIds, previousId } from '../../core/stream-id.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { GroupControl } from '../../redis/control/group-control.js';
import type { DeadRow } from '../../redis/control/replies.js';
import { businessIdOf, isoTime, readEntry } from '../entries.js';
import { type PageQuery, pageSchema } from './paging.js';
import { type EventPlace, type Located, placeOf, type RecordedGroup } from './recorded-group.js';

/** An event that a group has given up on. It stays until it is redriven or skipped. */
export interface DeadLetter extends EventPlace {
  /** Null where the entry does not say. */
  type: string | null;
  /** As for `type`. */
  key: string | null;
  /** As for `type`. */
  businessId: string | null;
  /** Attempts spent since it was published or last redriven. */
  attempts: number;
  /** The last failure's message, cut to 2,000 characters. */
  error: string;
  /** Null if no `Error` was thrown. */
  stack: string | null;
  /** When it became dead, as an ISO time. */
  at: string;
  /** Its key's later events wait for it, and `waiting` of them are there. */
  holdsKey: boolean;
  /** 0 unless it holds its key. */
  waiting: number;
  /** The entry as it is stored. Empty if it was deleted from outside the bus. */
  fields: Record<string, string>;
}

/** Chooses dead letters. All that are given must match. `type` and `error` are found by reading through the rest. */
export interface DeadLetterFilter {
  /** The whole event type. */
  type?: string;
  /** The whole key. */
  key?: string;
  /** Text that the error contains, in either case. */
  error?: string;
  /** Only those that hold their key. */
  holding?: boolean;
}

/** Which dead letters to list, and which page of them. */
export type DeadLetterQuery = DeadLetterFilter & PageQuery;

/** Dead letters by ID or `ref`, or all that match a filter. */
export type DeadLetterChoice = readonly string[] | DeadLetterFilter;

type Release = 'redrive' | 'skip';

const STEP = 200;

const filterSchema = z
  .strictObject({ type: z.string(), key: z.string(), error: z.string(), holding: z.boolean() })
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

  /** Gives how many it has redriven, or skipped. An ID that is no dead letter is not counted. */
  async release(choice: DeadLetterChoice, action: Release): Promise<number> {
    const request = { redrive: action === 'redrive', ledgered: this.group.record.ledger === 'redis' };
    let released = 0;
    for await (const [target, ids] of isList(choice) ? this.named(choice) : this.matching(choice, action)) {
      released += await target.releaseDead({ ...request, ids });
    }
    return released;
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
    // A follower that dies once its key is freed is new to the operator, who has not chosen it.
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
    if (filter.type === undefined && filter.key === undefined) return true;
    // The letter of an event that killed its process was written without reading the entry.
    const found = letter.type === undefined ? await readEntry(this.env, target.stream, id) : letter;
    return (filter.type ?? found?.type) === found?.type && (filter.key ?? found?.key) === found?.key;
  }

  private async describe(target: GroupControl, { id, letter, behind }: DeadRow): Promise<DeadLetter> {
    const entry = await readEntry(this.env, target.stream, id);
    return {
      ...placeOf(target, id),
      type: letter.type ?? entry?.type ?? null,
      key: letter.key ?? entry?.key ?? null,
      businessId: businessIdOf(entry),
      attempts: letter.attempts,
      error: letter.error,
      stack: letter.stack ?? null,
      at: isoTime(letter.at),
      holdsKey: behind >= 0,
      waiting: Math.max(behind, 0),
      fields: fieldsToRecord(entry?.fields ?? []),
    };
  }
}

function isList(choice: DeadLetterChoice): choice is readonly string[] {
  return Array.isArray(choice);
}

// An unset variable in `{ key }` must not discard what only `{}` is meant to.
function refuseBlank(names: string[], { type, key, error, holding }: DeadLetterFilter): void {
  if (names.length === 0 || type !== undefined || key !== undefined || error || holding) return;
  throw configError(
    'bad-option',
    `The filter by ${names.join(' and ')} is blank, and would discard every dead letter. Give it a value, or pass {} to mean all.`,
  );
}
