import { z } from 'zod';
import { hasCode, quote, StreamBusError } from '../../core/errors.js';
import { payloadOf, readEnvelope } from '../../core/events/envelope.js';
import { toKey } from '../../core/events/identifier.js';
import { parseOptions } from '../../core/options.js';
import {
  DEADLINE,
  type Deadline,
  type HistoryEntry,
  historyOf,
  readInstance,
  type Received,
  STEP,
  type Step,
} from '../../core/sagas/history.js';
import { timeOfId } from '../../core/log/stream-id.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { GroupRecord } from '../../redis/consuming/group-record.js';
import { RedisOpenInstances } from '../../redis/sagas/open-instances.js';
import { isoTime, shown } from '../topics/entries.js';
import { within } from '../../core/time/clock.js';
import { unavailable } from '../../core/archiving/archive-access.js';

/** A saga's open instances. Its lag and dead letters are those of the group of its name. */
export interface SagaStatus {
  name: string;
  open: number;
  /** When the oldest open one began, as an ISO time. Null if there is none, or if the archive that lists them cannot be asked. */
  oldestAt: string | null;
}

/** One instance of a saga, after its last step. */
export interface SagaInstance {
  id: string;
  /** An ISO time. */
  startedAt: string;
  ended: boolean;
  /** Its fields. */
  state: Record<string, unknown>;
  /** The earliest first. `dueAt` is an ISO time. */
  deadlines: { name: string; dueAt: string }[];
}

/** An instance with its history. */
export interface SagaHistory extends SagaInstance {
  /** Oldest first, and the last 1,000 at most. `on` is an event's type or a deadline's name, and `published` has types. */
  steps: { at: string; on: string; methods: string[]; published: string[] }[];
  /** What has come since the last step's cause, and has had no step: it is on its way, waits behind a dead letter, or had no effect. */
  unhandled: { at: string; on: string }[];
}

const MAX_ENTRIES = 2_000;
const PATIENCE_MS = 1_000;
const querySchema = z.strictObject({ limit: z.int().min(1).max(1_000).default(100) });

/** Looks at a namespace's sagas. Needs no application code. */
export class SagaAdmin {
  private readonly open: RedisOpenInstances;

  constructor(private readonly env: BusEnv) {
    this.open = new RedisOpenInstances(env);
  }

  async status(): Promise<SagaStatus[]> {
    return Promise.all(
      (await this.names()).map(async (name) => {
        const [open, [oldest]] = await Promise.all([this.open.count(name), this.oldestIfKnown(name)]);
        return { name, open, oldestAt: oldest ? isoTime(oldest.startedMs) : null };
      }),
    );
  }

  async list(name: string, query: { limit?: number }): Promise<SagaInstance[]> {
    const { limit } = parseOptions(querySchema, query, 'Listing instances');
    await this.find(name);
    const read = async ({ id }: { id: string }) => {
      const { last } = await readInstance(this.env.log, name, id);
      return last && !last.payload.ended ? [await this.instanceOf(id, last)] : [];
    };
    return (await Promise.all((await this.open.oldest(name, limit)).map(read))).flat();
  }

  async show(name: string, id: string): Promise<SagaHistory> {
    await this.find(name);
    const entries: HistoryEntry[] = [];
    for await (const entry of historyOf(this.env.log, name, toKey(id))) if (entries.push(entry) === MAX_ENTRIES) break;
    const steps = entries.filter(({ type }) => type === STEP).toReversed() as HistoryEntry<Step>[];
    const last = steps.at(-1)?.payload;
    if (!last) {
      const early =
        entries.length > 0 ? `It has not begun, and has ${plural(entries.length, 'event')} waiting` : 'Check its ID';
      throw new StreamBusError('NOT_FOUND', `Saga "${name}" has no instance ${quote(id)}. ${early}.`);
    }
    const byVersion = new Map(entries.map((entry) => [entry.version, entry]));
    const later = entries.filter(({ type, version }) => type !== STEP && version > last.cause).toReversed();
    return {
      ...(await this.instanceOf(id, steps.at(-1)!)),
      steps: steps.map(({ id: entryId, payload: { cause, methods, published } }) => ({
        at: isoTime(timeOfId(entryId)),
        on: triggerOf(byVersion.get(cause)),
        methods,
        published: published.map(({ type }) => type),
      })),
      unhandled: later.map((entry) => ({ at: isoTime(timeOfId(entry.id)), on: triggerOf(entry) })),
    };
  }

  /** The status is given without the archive too. */
  private oldestIfKnown(name: string) {
    return within(this.env.clock, PATIENCE_MS, this.open.oldest(name, 1), () =>
      unavailable('it does not answer'),
    ).catch((error: unknown) => (hasCode(error, 'ARCHIVE_UNAVAILABLE', 'INVALID_CONFIG') ? [] : Promise.reject(error)));
  }

  private async instanceOf(id: string, { fields }: HistoryEntry): Promise<SagaInstance> {
    return instanceOf(id, payloadOf(readEnvelope(await shown(this.env, [...fields]), {})) as Step);
  }

  private async names(): Promise<string[]> {
    return [...(await this.env.registry.list<GroupRecord>('group'))].flatMap(([name, { saga }]) =>
      saga ? [name] : [],
    );
  }

  private async find(name: string): Promise<void> {
    const names = await this.names();
    if (names.includes(name)) return;
    throw new StreamBusError(
      'NOT_FOUND',
      `Namespace "${this.env.namespace}" has no saga ${quote(String(name))}. Its sagas: ${names.join(', ') || 'none'}.`,
    );
  }
}

function instanceOf(id: string, { startedMs, ended, state, deadlines }: Step): SagaInstance {
  return {
    id,
    startedAt: isoTime(startedMs),
    ended,
    state: state.fields,
    deadlines: deadlines
      .toSorted((a, b) => a.dueMs - b.dueMs)
      .map(({ name, dueMs }) => ({ name, dueAt: isoTime(dueMs) })),
  };
}

function triggerOf(entry: HistoryEntry | undefined): string {
  if (!entry) return '';
  return entry.type === DEADLINE ? `deadline ${(entry.payload as Deadline).name}` : (entry.payload as Received).type;
}
