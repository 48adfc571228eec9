import { z } from 'zod';
import { type Archive, archiveSchema } from '../core/archiving/ports.js';
import type { DeadLetter } from '../core/consuming/dead-letter.js';
import { configError } from '../core/errors.js';
import { dedupField } from '../core/events/entry.js';
import type { Bound } from '../core/log/range.js';
import { assertKnownOptions, name, parseOptions } from '../core/options.js';
import type { Actor, Via } from '../core/reporting/audit.js';
import { silentLogger } from '../core/reporting/silent-logger.js';
import type { Resolve, StoreSource } from '../core/store-source.js';
import { type BusEnv, createBusEnv, storesOf } from '../redis/bus-env.js';
import { type RedisSource, redisSourceSchema } from '../redis/connection/clients.js';
import { type PersonalDataOptions, personalDataSchema } from '../redis/personal/personal-data.js';
import { InstanceLists } from '../redis/sagas/instance-lists.js';
import { asyncApiOf } from './catalog/asyncapi.js';
import { type Catalog, readCatalog } from './catalog/catalog.js';
import { forgetPublished, forgetService, handOver, retireService } from './catalog/services.js';
import { type AuditPage, type AuditQuery, readAuditLog } from './audit/audit-log.js';
import { actorSchema, type Change, counting, type Effect, recorded } from './audit/recorded.js';
import { type BusStatus, readBusStatus } from './bus-status.js';
import { diagnose, type Diagnosis } from './doctor/doctor.js';
import { gatherFacts } from './doctor/gather.js';
import { erase } from './personal/erase.js';
import { exportSubject } from './personal/export-subject.js';
import { moveKeys, type MoveKeysResult } from './personal/move-keys.js';
import { backfill, type BackfillOptions, type BackfillResult } from './groups/backfill.js';
import { cancelEvent } from './groups/cancel.js';
import {
  type DeadLetterChoice,
  type DeadLetterCount,
  type DeadLetterFilter,
  type DeadLetterQuery,
  DeadLetters,
  type RedriveOptions,
} from './groups/dead-letters.js';
import { forgetLedger, type LedgerRecord, readLedger } from './groups/ledger-records.js';
import {
  type CompletedEvent,
  listPending,
  listRecent,
  listRetries,
  type PendingEntry,
  type WaitingRetry,
} from './groups/listings.js';
import type { PageQuery } from './groups/paging.js';
import { RecordedGroup } from './groups/recorded-group.js';
import { removeTopics, removeType } from './groups/removal.js';
import { seek, type SeekResult } from './groups/seek.js';
import { exportLines, type ExportOptions } from './lines/export-lines.js';
import { importLines, type ImportOptions, type ImportResult } from './lines/import-lines.js';
import { publishLines, type PublishLinesOptions, type PublishLinesResult } from './lines/publish-lines.js';
import { ProjectionAdmin } from './projections/projection-admin.js';
import { listRecurring, type RecurringEvent } from './scheduling/recurring.js';
import { stopSeries } from '../redis/scheduling/series-store.js';
import { acceptLoss, restore, type RestoreOptions, type RestoreResult } from './archive/restore.js';
import type { SagaHistory } from './sagas/instance-view.js';
import { type DeadlineTime, type ListedSagaInstance, SagaAdmin, type SagaQuery } from './sagas/saga-admin.js';
import { ScheduleAdmin, type SchedulePage, type ScheduleQuery } from './scheduling/schedule-admin.js';
import { tail, type TailOptions } from './topics/tail.js';
import { TopicAdmin, type TopicChanges } from './topics/topic-admin.js';
import type { TopicStatus } from './topics/topic-status.js';
import { type Trace, type TraceQuery, Tracer } from './trace/trace.js';

/** The options of `BusAdmin.connect`. They mean the same as in `StreamBusModule`. */
export interface BusAdminOptions {
  /** A URL, ioredis options, or a function that gives a `Redis` or `Cluster`. */
  redis: RedisSource;
  /** The application's namespace. */
  namespace: string;
  /** The archive, such as `postgresArchive(pool)`. Without it, events that only the archive has cannot be read. */
  archive?: StoreSource<Archive>;
  /** For `erase`, `moveKeys` and imports. With it, personal fields are shown instead of `[hidden]`. */
  personalData?: PersonalDataOptions;
}

const optionsSchema = z.strictObject({
  redis: redisSourceSchema,
  namespace: name,
  archive: archiveSchema,
  personalData: personalDataSchema.optional(),
});

const serviceNamed = (service: string | null) => `service ${service ?? '(unnamed)'}`;

const noProviders: Resolve = () => {
  throw configError('bad-option', 'BusAdmin.connect has no providers. Give its stores the pool itself.');
};

/**
 * Inspects and repairs a namespace without the application's code; the CLI and the dashboard are built on it. Inject
 * it, or make one with `connect`. Name an event by its stream ID, or by `topic[:partition]/id` if the ID is ambiguous
 * (`INVALID_RANGE`). An unknown topic, group or projection fails with `NOT_FOUND`.
 */
export class BusAdmin {
  /** Replays, rebuilds and their jobs, documents and removal. */
  readonly projections: ProjectionAdmin;
  /** @internal */
  readonly env: BusEnv;
  private ownsConnection = false;

  /** @internal */
  constructor(env: BusEnv) {
    this.env = env;
    this.projections = new ProjectionAdmin(env);
  }

  /** Creates an admin for a script without a Nest application. It connects on first use; call `close` when done. */
  static connect(options: BusAdminOptions): BusAdmin {
    const settings = parseOptions(optionsSchema, options, 'BusAdmin');
    const env = createBusEnv({ ...settings, ...storesOf(settings, noProviders), logger: silentLogger });
    const admin = new BusAdmin({ ...env, reveals: env.personal.given });
    admin.ownsConnection = true;
    return admin;
  }

  /** Closes the connections of an admin made by `connect`. An injected admin is closed with its application. */
  close(): void {
    if (this.ownsConnection) this.env.close();
  }

  /** An admin on the same connections, whose changes the audit log records with this user and reason. */
  as(actor: Actor): BusAdmin {
    return new BusAdmin({ ...this.env, actor: { ...this.env.actor, ...parseOptions(actorSchema, actor, 'as') } });
  }

  /** @internal */
  through(via: Via): BusAdmin {
    return new BusAdmin({ ...this.env, actor: { ...this.env.actor, via } });
  }

  /** A page of the changes that operators have made, newest first. */
  auditLog(query: AuditQuery = {}): Promise<AuditPage> {
    return readAuditLog(this.env, query);
  }

  /** Every topic, group and projection of the namespace. */
  status(): Promise<BusStatus> {
    return readBusStatus(this.env);
  }

  /**
   * Checks the servers and the namespace, and lists the findings, worst first. A check that cannot run gives a finding
   * of level `'unknown'`.
   */
  async doctor(): Promise<Diagnosis> {
    return diagnose(await gatherFacts(this.env));
  }

  /** The services, and each event type with who publishes it and who reads it. */
  catalog(): Promise<Catalog> {
    return readCatalog(this.env);
  }

  /** The catalog as an AsyncAPI 3 document. A payload has a schema where this process has loaded the type's class. */
  async asyncApi(): Promise<object> {
    const { topics, namespace } = this.env;
    const keys = new Map((await topics.list()).map((topic) => [topic.name, topics.streams(topic)[0]!.key]));
    return asyncApiOf(namespace, await this.catalog(), (topic) => keys.get(topic) ?? `${namespace}:${topic}`);
  }

  /**
   * Transfers a group, saga or projection to another service, with its position, ledger, dead letters and documents.
   * Fails with `INVALID_CONFIG` while its current owner runs it.
   */
  handOver(reader: string, to: string): Promise<{ from: string }> {
    return this.change('handOver', `service ${to}`, { reader }, () => handOver(this.env, reader, to));
  }

  /**
   * Marks a service as gone for good, so that `streambus check` leaves it out. Fails with `INVALID_CONFIG` while the
   * service runs.
   */
  retireService(service: string | null): Promise<void> {
    return this.change('retireService', serviceNamed(service), {}, () => retireService(this.env, service));
  }

  /**
   * Removes a service from the catalog, which leaves its readers without an owner. Fails with `INVALID_CONFIG` while
   * the service runs. With `type`, removes only the record that the service has published that event type.
   */
  async forgetService(service: string | null, options: { type?: string | undefined } = {}): Promise<void> {
    assertKnownOptions(options, ['type'], 'forgetService');
    const { type } = options;
    await this.change('forgetService', serviceNamed(service), { type }, () =>
      type === undefined ? forgetService(this.env, service) : forgetPublished(this.env, service, type),
    );
  }

  /** Passes a topic's entries to `onEvent` until `signal` aborts. It joins no group, and survives a Redis outage. */
  tail(topic: string, options: TailOptions): Promise<void> {
    return tail(this.env, topic, options);
  }

  /**
   * Publishes JSON Lines of `{ type, data, topic?, key?, businessId?, meta?, occurredAt? }` in order. A bad line goes to
   * `onRejected`, and the others go through. If Redis fails, or `signal` aborts, the error says how far it came.
   */
  publishLines(
    lines: Iterable<string> | AsyncIterable<string>,
    options: PublishLinesOptions = {},
  ): Promise<PublishLinesResult> {
    const publish = counting(
      () => publishLines(this.env, lines, options),
      ({ published }) => published,
    );
    return this.change('publishLines', 'namespace', { topic: options.topic }, publish);
  }

  /** A topic's history as JSON Lines, which `importLines` takes. Fails with `HISTORY_TRIMMED` if a part of the range is gone. */
  exportLines(topic: string, options: ExportOptions = {}): AsyncIterable<string> {
    return exportLines(this.env, topic, options);
  }

  /**
   * Imports lines from `exportLines`, or another store's history in the same format, keeping versions and `occurredAt`.
   * Safe to run again at any time. A bad line, or one after a gap in its key's versions, goes to `onRejected`.
   */
  importLines(lines: Iterable<string> | AsyncIterable<string>, options: ImportOptions = {}): Promise<ImportResult> {
    const store = counting(
      () => importLines(this.env, lines, options),
      ({ imported }) => imported,
    );
    return this.change('importLines', 'namespace', { topic: options.topic }, store);
  }

  /**
   * Restores an empty or outdated Redis from the archive. Running pods do this automatically. Fails with `NOT_FOUND` if
   * the archive has nothing for this namespace.
   */
  restore(options: RestoreOptions = {}): Promise<RestoreResult> {
    return restore(this.env, options);
  }

  /**
   * Permanently destroys the encryption key of a subject's `@Personal` fields, and publishes `SubjectErased`. Once the
   * call resolves, those fields read as null in every process, and the projections that apply `SubjectErased` have done
   * so.
   *
   * Returns true if all the subject's personal values are gone. Returns false if the subject had no key, or has events
   * that were stored in plain text; the logger then names one. If the call fails, call it again.
   */
  async erase(subject: string | number): Promise<boolean> {
    const { hadKey, left } = await erase(this.env, subject);
    return hadKey && left === undefined;
  }

  /** A subject's events of all topics as JSON Lines, with their personal fields in plain text. It needs the key store. */
  exportSubject(subject: string | number): AsyncIterable<string> {
    return exportSubject(this.env, subject);
  }

  /**
   * Moves the encryption keys of personal data, and the record of erased keys, from Redis to the `postgresKeyStore`
   * given as `personalData`. A namespace in an older stored format is migrated first. Afterwards, pods with
   * `keys: 'redis'` cannot use any key. If the call fails, call it again.
   */
  moveKeys(): Promise<MoveKeysResult> {
    return moveKeys(this.env);
  }

  /**
   * Accepts a loss of events, so that work continues without them: events that Redis has lost after a ledger or
   * projection in Postgres saw them, or that the archive has lost after Redis trimmed them. Returns the names of the
   * affected readers and archives.
   */
  acceptLoss(): Promise<string[]> {
    return this.change(
      'acceptLoss',
      'namespace',
      {},
      counting(
        () => acceptLoss(this.env),
        ({ length }) => length,
      ),
    );
  }

  /**
   * Each event of a key, and what every group and projection has done with it. `key` may also be a business ID or an
   * event's ID.
   */
  trace(topic: string, key: string, query: TraceQuery = {}): Promise<Trace> {
    return new Tracer(this.env).trace(topic, key, query);
  }

  /** A page of the entries that the group has fetched and not finished. */
  async pending(group: string, query: PageQuery = {}): Promise<PendingEntry[]> {
    return listPending(await this.group(group), query);
  }

  /** Events that the group has just finished, newest first. Under load it is a sample: the last 20 of each batch. */
  async recent(group: string, query: Pick<PageQuery, 'limit'> = {}): Promise<CompletedEvent[]> {
    return listRecent(this.env, await this.group(group), query);
  }

  /** A page of the group's dead letters, oldest first. */
  async deadLetters(group: string, query: DeadLetterQuery = {}): Promise<DeadLetter[]> {
    return new DeadLetters(this.env, await this.group(group)).list(query);
  }

  /** One dead letter. Fails with `NOT_FOUND`. */
  async deadLetter(group: string, id: string): Promise<DeadLetter> {
    return new DeadLetters(this.env, await this.group(group)).find(id);
  }

  /** Runs dead letters again (by default all), in this group only and with fresh attempts. Returns how many. */
  async redrive(group: string, letters: DeadLetterChoice = {}, options: RedriveOptions = {}): Promise<number> {
    return new DeadLetters(this.env, await this.wholeGroup(group)).release(letters, 'redrive', options);
  }

  /** How many dead letters have each error, the most frequent first. This reads all the group's dead letters. */
  async countDeadLetters(group: string, filter: DeadLetterFilter = {}): Promise<DeadLetterCount[]> {
    return new DeadLetters(this.env, await this.group(group)).countByError(filter);
  }

  /** The events that wait for a retry, the earliest due first. */
  async retries(group: string, query: Pick<PageQuery, 'limit'> = {}): Promise<WaitingRetry[]> {
    return listRetries(this.env, await this.group(group), query);
  }

  /** Closes the group's circuit breaker without waiting for a successful probe. Returns whether it was open. */
  closeBreaker(group: string): Promise<boolean> {
    return this.changeGroup('closeBreaker', group, {}, async ({ flow }) => {
      const { open } = await flow.breaker(undefined, { action: 'look' });
      await flow.breaker(undefined, { action: 'close' });
      return open !== undefined;
    });
  }

  /**
   * Discards dead letters, so that their keys' later events can run. Returns how many. `{}` chooses all; a filter whose
   * values are all blank fails with `INVALID_CONFIG`.
   */
  async skip(group: string, letters: DeadLetterChoice): Promise<number> {
    return new DeadLetters(this.env, await this.wholeGroup(group)).release(letters, 'skip');
  }

  /** Stops the group on every pod until `resume`, restarts included. Running handlers finish. */
  pause(group: string): Promise<void> {
    return this.setPaused(group, true);
  }

  /** Lets a paused group go on. */
  resume(group: string): Promise<void> {
    return this.setPaused(group, false);
  }

  /**
   * Drops an event that the group has not started, or aborts a running one through `ctx.signal`. Returns false if the
   * event was neither. A handler that ignores its signal and returns still counts as a success.
   */
  cancel(group: string, id: string): Promise<boolean> {
    return this.changeGroup('cancel', group, { id }, (found) =>
      found.afterEarlierChanges(() => cancelEvent(this.env, found, id)),
    );
  }

  /**
   * Moves a paused group, so that it next reads the first event from `to` on. Its unfinished events and dead letters
   * are dropped, and its ledger stays. Fails with `INVALID_CONFIG` unless the group is paused and no handler is
   * running.
   */
  seek(group: string, to: Bound): Promise<SeekResult> {
    return this.changeGroup('seek', group, { to }, (found) => seek(this.env, found, to));
  }

  /**
   * Gives the group the past events of a type that it skipped before it had a handler for that type. The group's ledger
   * still drops duplicates.
   */
  async backfill(group: string, options: BackfillOptions): Promise<BackfillResult> {
    const found = await this.wholeGroup(group);
    const queue = counting(
      () => found.afterEarlierChanges(() => backfill(this.env, found, options)),
      ({ queued }) => queued,
    );
    return this.change('backfill', `group ${found.name}`, { type: options?.type, from: options?.from }, queue);
  }

  /** What the group's ledger remembers of a business ID. Fails with `INVALID_CONFIG` unless the ledger is in Redis. */
  async ledger(group: string, type: string, businessId: string): Promise<LedgerRecord[]> {
    return readLedger(await this.group(group), dedupField(type, businessId));
  }

  /**
   * Removes a business ID from the group's ledger, so that the next event with that ID runs. Returns how many records
   * were removed.
   */
  forget(group: string, type: string, businessId: string): Promise<number> {
    return this.changeGroup('forget', group, { type, businessId }, (found) =>
      forgetLedger(found, dedupField(type, businessId)),
    );
  }

  /** Tells the group to skip events of this type from now on. Deploy without the type's handler first. */
  removeType(group: string, type: string): Promise<void> {
    return this.changeGroup('removeType', group, { type }, (found) =>
      found.afterEarlierChanges(() => removeType(this.env, found, type)),
    );
  }

  /**
   * Removes a group with its position, ledger and dead letters. Fails with `INVALID_CONFIG` while a process runs it.
   */
  removeGroup(group: string): Promise<void> {
    return this.changeGroup('removeGroup', group, {}, async (found) => {
      await removeTopics(this.env, found, found.record.topics);
      if (found.record.saga) await new InstanceLists(this.env, found.storedAs).clear();
    });
  }

  /** Changes a topic's recorded options. Fails with `INVALID_CONFIG` for a change that would move its events. */
  async setTopic(topic: string, changes: TopicChanges): Promise<TopicStatus> {
    await this.env.topics.find(topic);
    return this.change('setTopic', `topic ${topic}`, { ...changes }, () =>
      new TopicAdmin(this.env).set(topic, changes),
    );
  }

  /** A page of the scheduled events, earliest first. */
  scheduled(query: ScheduleQuery = {}): Promise<SchedulePage> {
    return new ScheduleAdmin(this.env).list(query);
  }

  /** Cancels a scheduled event. Returns false if the schedule no longer exists. */
  cancelSchedule(scheduleId: string): Promise<boolean> {
    return this.change('cancelSchedule', 'schedules', { scheduleId }, () =>
      new ScheduleAdmin(this.env).cancel(scheduleId),
    );
  }

  /** The recurring events, in alphabetical order. */
  recurring(): Promise<RecurringEvent[]> {
    return listRecurring(this.env);
  }

  /** Stops a recurring event until `repeat` is next called for it. Returns whether the recurring event existed. */
  stopRepeating(series: string): Promise<boolean> {
    return this.change('stopRepeating', 'schedules', { series }, () => stopSeries(this.env, series));
  }

  /** A page of a saga's instances: the open ones, or those that are stuck, overdue or waiting to begin. */
  async sagaInstances(saga: string, query: SagaQuery = {}): Promise<ListedSagaInstance[]> {
    return (await SagaAdmin.find(this.env, saga)).list(query);
  }

  /** One instance, open or ended, with its steps. Fails with `NOT_FOUND` if it has not begun and is not stuck. */
  async sagaInstance(saga: string, id: string): Promise<SagaHistory> {
    return (await SagaAdmin.find(this.env, saga)).show(id);
  }

  /**
   * Ends a saga instance and its deadlines, even if a dead letter blocks it. Returns whether it was open. Fails with
   * `NOT_FOUND`.
   */
  async endSagaInstance(saga: string, id: string): Promise<boolean> {
    const found = await SagaAdmin.find(this.env, saga);
    return this.changeGroup('endSagaInstance', saga, { id }, () => found.end(id));
  }

  /** Sets a new time for an instance's deadline, even one that was skipped or cancelled. Fails with `NOT_FOUND`. */
  async moveSagaDeadline(saga: string, id: string, name: string, to: DeadlineTime): Promise<void> {
    const found = await SagaAdmin.find(this.env, saga);
    return this.changeGroup('moveSagaDeadline', saga, { id, deadline: name, ...to }, () =>
      found.moveDeadline(id, name, to),
    );
  }

  private setPaused(group: string, paused: boolean): Promise<void> {
    return this.changeGroup(paused ? 'pause' : 'resume', group, {}, async ({ targets }) => {
      await Promise.all(targets.map((target) => target.setPaused(paused)));
    });
  }

  private change<Result>(
    action: keyof BusAdmin,
    target: string,
    details: Change['details'],
    make: (effect: Effect) => Promise<Result>,
  ): Promise<Result> {
    return recorded(this.env, { action, target, details }, make);
  }

  private async changeGroup<Result>(
    action: keyof BusAdmin,
    group: string,
    details: Change['details'],
    make: (found: RecordedGroup) => Promise<Result>,
  ): Promise<Result> {
    const found = await this.wholeGroup(group);
    return this.change(action, `group ${found.name}`, details, () => make(found));
  }

  private group(group: string): Promise<RecordedGroup> {
    return RecordedGroup.find(this.env, group);
  }

  private wholeGroup(group: string): Promise<RecordedGroup> {
    return RecordedGroup.findWhole(this.env, group);
  }
}
