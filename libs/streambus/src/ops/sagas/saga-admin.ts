import { z } from 'zod';
import { unavailable } from '../../core/archiving/archive-access.js';
import { hasCode, quote, StreamBusError } from '../../core/errors.js';
import type { KeyReader } from '../../core/event-store/ports.js';
import { toKey } from '../../core/events/identifier.js';
import { EARLIEST_LIKELY_MS, NOT_SECONDS, time } from '../../core/events/time.js';
import { type Duration, parseOptions } from '../../core/options.js';
import { plural } from '../../core/reporting/plural.js';
import { type HistoryEntry, historyOf, readInstance, RECEIVED, sagaTopic, STEP } from '../../core/sagas/history.js';
import { type InstanceList, LOST_MS } from '../../core/sagas/listing.js';
import { endInstance, moveDeadline } from '../../core/sagas/operator.js';
import { scheduleDelay } from '../../core/scheduling/schedule.js';
import { within } from '../../core/time/clock.js';
import { partitionOf } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { redisTime } from '../../redis/connection/time.js';
import type { GroupRecord } from '../../redis/consuming/group-record.js';
import { InstanceLists } from '../../redis/sagas/instance-lists.js';
import { withInstances } from '../../redis/sagas/operating.js';
import { placeOf, RecordedGroup } from '../groups/recorded-group.js';
import { isoTime, readEntry } from '../topics/entries.js';
import { describeInstance, describeSteps, type Holder, type SagaHistory, type SagaInstance } from './instance-view.js';

/** A saga's open instances. For its lag and dead letters, see the group with the same name. */
export interface SagaStatus {
  name: string;
  open: number;
  /** When the oldest open instance began, as an ISO time. Null if there is none, or if the archive is unavailable. */
  oldestAt: string | null;
}

/** Which instances to list. Without a filter: the open ones, oldest first. @inline */
export interface SagaQuery {
  /** Only stuck instances: first those behind a dead letter, then those with a skipped or cancelled deadline. */
  stuck?: boolean;
  /** Only instances with a deadline that is overdue, skipped or cancelled. The longest overdue come first. */
  overdue?: boolean;
  /** Only IDs that have received `@On` events but have not started yet. */
  waiting?: boolean;
  /** The `cursor` of the previous page's last item. */
  cursor?: string;
  /** Default 100, at most 1,000. A page with fewer items is the last. */
  limit?: number;
}

/** An instance in a list. */
export interface ListedSagaInstance extends SagaInstance {
  /** Pass it in the same query for the instances after this one. */
  cursor: string;
}

/** A deadline's new time: `at` a Date, epoch milliseconds or an ISO time, or after a `delay` from now. @inline */
export type DeadlineTime = { at: Date | number | string; delay?: never } | { delay: Duration; at?: never };

/** Where an item stands: at a time in one of the saga's lists, or at the `ref` of a dead letter. */
type Place = [id: string, at: number | string];

const MAX_ENTRIES = 2_000;
const PATIENCE_MS = 1_000;
const querySchema = z
  .strictObject({ stuck: z.boolean(), overdue: z.boolean(), waiting: z.boolean(), cursor: z.string() })
  .partial()
  .extend({ limit: z.int().min(1).max(1_000).default(100) })
  .refine(({ stuck, overdue, waiting }) => [stuck, overdue, waiting].filter(Boolean).length < 2, {
    error: 'expected only one of "stuck", "overdue" and "waiting"',
  });
const placeSchema = z.tuple([z.string(), z.union([z.int(), z.string()])]);
const timeSchema = z
  .strictObject({
    at: time.refine((ms) => ms >= EARLIEST_LIKELY_MS, { error: NOT_SECONDS }),
    delay: scheduleDelay,
  })
  .partial()
  .refine(({ at, delay }) => (at === undefined) !== (delay === undefined), {
    error: 'expected either "at" or "delay"',
  });

/** In alphabetical order. */
export async function sagaStatus(env: BusEnv): Promise<SagaStatus[]> {
  return Promise.all(
    (await sagaNames(env)).map(async ({ name, storedAs }) => {
      const lists = new InstanceLists(env, storedAs);
      // The status must still be returned while the archive is down.
      const oldest = within(env.clock, PATIENCE_MS, lists.page('open', { limit: 1 }), () =>
        unavailable('it does not answer'),
      ).catch((error: unknown) =>
        hasCode(error, 'ARCHIVE_UNAVAILABLE', 'INVALID_CONFIG') ? [] : Promise.reject(error),
      );
      const [open, [first]] = await Promise.all([lists.countOpen(), oldest]);
      return { name, open, oldestAt: first ? isoTime(first.ms) : null };
    }),
  );
}

export async function sagaNames(env: BusEnv): Promise<{ name: string; storedAs: string }[]> {
  return [...(await env.registry.list<GroupRecord>('group'))]
    .flatMap(([storedAs, { saga, name = storedAs }]) => (saga ? [{ name, storedAs }] : []))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Looks at one saga's instances, and changes them. Needs no application code. */
export class SagaAdmin {
  /** The group on each stream of the saga's own topic. */
  private readonly targets: RecordedGroup['targets'];

  /** Without the archive, only the history in Redis is read. */
  private readonly reader: KeyReader;

  private constructor(
    private readonly env: BusEnv,
    private readonly group: RecordedGroup,
  ) {
    this.reader = env.archive.given ? env.histories : env.log;
    this.targets = group.targets.filter(({ stream }) => stream.topic.name === sagaTopic(group.storedAs));
  }

  /** Fails with `NOT_FOUND`. */
  static async find(env: BusEnv, name: string): Promise<SagaAdmin> {
    const group = await RecordedGroup.find(env, name).catch((error: unknown) => {
      if (!hasCode(error, 'NOT_FOUND')) throw error;
    });
    if (group?.record.saga) return new SagaAdmin(env, group);
    const sagas = await sagaNames(env);
    throw new StreamBusError(
      'NOT_FOUND',
      `Namespace "${env.namespace}" has no saga ${quote(String(name))}. Its sagas: ${sagas.map((saga) => saga.name).join(', ') || 'none'}.`,
    );
  }

  async list(query: SagaQuery): Promise<ListedSagaInstance[]> {
    const { stuck, overdue, waiting, cursor, limit } = parseOptions(querySchema, query, 'Listing instances');
    const untilMs = stuck ? LOST_MS : overdue ? Math.floor(await redisTime(this.env.redis)) : undefined;
    const list = stuck || overdue ? 'due' : waiting ? 'waiting' : 'open';
    const page: ListedSagaInstance[] = [];
    for (let after = cursor === undefined ? undefined : parseCursor(cursor); page.length < limit;) {
      const dead =
        stuck && typeof after?.[1] !== 'number' ? await this.deadPlaces(after?.[1], limit - page.length) : [];
      const places = dead.length > 0 ? dead : await this.listed(list, after, untilMs, limit - page.length);
      if (places.length === 0) break;
      for (const [place, instance] of (await Promise.all(places.map(([id]) => this.read(id)))).entries()) {
        // Leave out an instance that has ended meanwhile, or that was already listed by its dead letter.
        const isOut =
          dead.length === 0 &&
          (instance?.ended === true || (stuck === true && instance?.stuck?.deadLetter !== undefined));
        if (instance && !isOut)
          page.push({ ...instance, cursor: Buffer.from(JSON.stringify(places[place])).toString('base64url') });
      }
      after = places.at(-1);
    }
    return page;
  }

  async show(given: string): Promise<SagaHistory> {
    const id = toKey(given, 'instance ID');
    const entries: HistoryEntry[] = [];
    for await (const entry of historyOf(this.reader, this.group.storedAs, id))
      if (entries.push(entry) === MAX_ENTRIES) break;
    const last = entries.find(({ type }) => type === STEP);
    const instance = last ? await describeInstance(this.env, id, last, await this.holderOf(id)) : await this.read(id);
    if (instance && (!instance.waiting || instance.stuck))
      return { ...instance, ...describeSteps(entries.toReversed()) };
    const events = entries.filter(({ type }) => type === RECEIVED).length;
    const early = events > 0 ? `It has not begun, and has ${plural(events, 'event')} waiting` : 'Check its ID';
    throw new StreamBusError('NOT_FOUND', `Saga "${this.group.name}" has no instance ${quote(id)}. ${early}.`);
  }

  end(id: string): Promise<boolean> {
    return withInstances(this.env, this.group.storedAs, (instanceOf) =>
      endInstance(instanceOf(toKey(id, 'instance ID'))),
    );
  }

  async moveDeadline(id: string, name: string, to: DeadlineTime): Promise<void> {
    const { at, delay } = parseOptions(timeSchema, to, 'Moving a deadline');
    const dueMs = at ?? Math.floor(await redisTime(this.env.redis)) + delay!;
    await withInstances(this.env, this.group.storedAs, (instanceOf) =>
      moveDeadline(instanceOf(toKey(id, 'instance ID')), name, dueMs),
    );
  }

  private async listed(
    list: InstanceList,
    after: Place | undefined,
    untilMs: number | undefined,
    limit: number,
  ): Promise<Place[]> {
    const position = typeof after?.[1] === 'number' ? { id: after[0], ms: after[1] } : undefined;
    const found = await new InstanceLists(this.env, this.group.storedAs).page(list, {
      after: position,
      untilMs,
      limit,
    });
    return found.map(({ id, ms }) => [id, ms]);
  }

  /** From the first stream that has any. */
  private async deadPlaces(ref: string | undefined, limit: number): Promise<Place[]> {
    for (const { target, after } of this.group.streamsAfter(ref)) {
      const rows = this.targets.includes(target) ? await target.deadLetters({ after, limit, holding: true }) : [];
      const keyOf = async ({ id, letter }: (typeof rows)[number]) =>
        letter.key ?? (await readEntry(this.env, target.stream, id))?.key;
      if (rows.length > 0)
        return Promise.all(rows.map(async (row) => [(await keyOf(row)) ?? '', placeOf(target, row.id).ref]));
    }
    return [];
  }

  private async read(id: string): Promise<SagaInstance | undefined> {
    const { env, group } = this;
    const [{ last }, holder] = await Promise.all([readInstance(this.reader, group.storedAs, id), this.holderOf(id)]);
    const entry = last ?? ((await historyOf(this.reader, group.storedAs, id).next()).value as HistoryEntry | undefined);
    return entry && describeInstance(env, id, entry, holder);
  }

  private async holderOf(id: string): Promise<Holder | undefined> {
    const target = this.targets[partitionOf(id, this.targets.length)];
    const [row] = (await target?.deadLetters({ key: id, limit: 1 })) ?? [];
    if (!row) return undefined;
    const entry = await readEntry(this.env, target!.stream, row.id);
    return { ref: placeOf(target!, row.id).ref, error: row.letter.error, version: entry?.version };
  }
}

function parseCursor(cursor: string): Place {
  try {
    return placeSchema.parse(JSON.parse(Buffer.from(cursor, 'base64url').toString()));
  } catch {
    throw new StreamBusError(
      'INVALID_RANGE',
      `${quote(cursor)} is not a cursor. Pass the "cursor" of the previous page's last item.`,
    );
  }
}
