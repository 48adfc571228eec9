import { z } from 'zod';
import type { SnapshotStore } from '../event-store/ports.js';
import type { ArchiveExtent } from '../log/extent.js';
import type { KeyPage, KeyPagesQuery, LogEntry, LogQuery, Page, StreamRef } from '../log/log.js';
import type { InstanceList, ListPosition } from '../sagas/listing.js';
import { isStoreSource, type StoreSource } from '../store-source.js';
import type { BatchName, Commit, CommitReply, NotTaken } from './commit.js';

/** Holds the whole history of a namespace's topics, and all other state that must survive the loss of Redis. */
export interface Archive {
  /** For type checking only, and never set: passing another kind of store as an archive fails to compile. */
  readonly storeFor?: 'archive';
  /** @internal */
  readonly store: ArchiveStore;
}

/** A read, with the last ID that the archive had of the stream at that moment. */
export type AsOf<Found> = Found & { through: string };

/** An entry as the archive takes it. Only one that the bus has written with a key has a `version`. */
export interface ArchiveEntry extends LogEntry {
  type: string | undefined;
  key: string | undefined;
  version: number | undefined;
  occurredAt: Date;
}

export interface ArchivedStream extends ArchiveExtent {
  topic: string;
  partition: number;
  /** Generated when the stream is created. It distinguishes this archive, and its backups, from any other. */
  identity: string;
  /** Set while Redis still decides the stream's appends: the entries after this ID are copies from Redis. */
  copiedAfter: string | undefined;
  /** How many schedules wait or have been refused, and how many saga instances are open. */
  scheduled: number;
  refused: number;
  open: number;
  /** JSON that is yet to be migrated. */
  notes?: string;
}

/** A key's page as the archive alone gives it. */
export type ArchivedKeyPage = AsOf<Pick<KeyPage, 'version' | 'entries' | 'foreign' | 'trimmed' | 'unindexed'>> & {
  /** How many events the stream has had, if the archive decides it. */
  reached: number | undefined;
  /** On the first page: the record of the command that was asked for, even if it has expired. */
  record?: string;
};

/** A namespace's streams. The archive "decides" a stream once appends are checked and stored there first. */
export interface ArchivedStreams {
  list(): Promise<ArchivedStream[]>;
  clearNotes(topic: string, partition: number): Promise<void>;
  /** Creates the stream unless it exists. It begins after the entries that retention had `trimmed`. */
  create(stream: StreamRef, start: Pick<ArchiveExtent, 'trimmed' | 'trimmedThrough'>): Promise<void>;
  /** Adds entries that Redis has decided on, all or none. False unless the stream still ends at `after`. */
  copy(stream: StreamRef, after: string, entries: readonly ArchiveEntry[]): Promise<boolean>;
  /** Moves the stream's end from `after` past lost entries to `through`. `added` is its new total of events. */
  skip(stream: StreamRef, after: string, to: { through: string; added: number }): Promise<void>;
  /** Makes the stream accept copies from Redis again, if it still ends at `through`. */
  reopen(stream: StreamRef, through: string): Promise<void>;
  /** Adds tokens and open instances that come from Redis, unless the archive decides the stream by now. */
  takeOver(stream: StreamRef, state: { tokens?: [string, string][]; instances?: Commit['instances'] }): Promise<void>;
  /** From now on the archive decides the stream's appends, provided that the stream ends at `through`. */
  decide(stream: StreamRef, through: string, unversioned: number): Promise<void>;
  /** `compose` is called just before the commit is sent. */
  commit(stream: StreamRef, compose: () => Commit): Promise<CommitReply>;
  /** Ensures that no later entry has a time before `nowMs`. Returns the last ID, unless Redis decides the stream. */
  pass(stream: StreamRef, nowMs: number): Promise<string | undefined>;
  /** The record of a business ID or token, even if it has expired. */
  token(stream: StreamRef, name: string): Promise<string | undefined>;
  /** Removes expired tokens from the page after the name `after`. `last` is the last name checked, or '' at the end. */
  sweep(stream: StreamRef, after: string, now: number): Promise<{ last: string; share: number }>;
}

/** A schedule to add. Without `dueMs`, removes the schedule named `name`. One copied from Redis keeps its `id`. */
export interface ScheduleChange {
  dueMs?: number;
  record?: string;
  name?: string;
  token?: string;
  forMs?: number;
  id?: string;
  refused?: boolean;
}

export type ScheduleState = 'waiting' | 'refused';
export type ScheduleRow = { id: string; dueMs: number; record: string };

export interface ArchivedSchedules {
  /** `takingOver` changes are for a stream that the archive does not decide yet, and all others for one that it does. */
  change(
    stream: StreamRef,
    compose: () => BatchName & { changes: ScheduleChange[]; takingOver?: true },
  ): Promise<{ outcome: 'committed'; receipts: [id: string, duplicate: boolean][]; earliest: boolean } | NotTaken>;
  /** Says whether this `call`, or an earlier send of it, has removed the schedule. */
  cancel(stream: StreamRef, id: string, call: string): Promise<boolean>;
  /** The schedules after a position, in firing order. Returns fewer than `limit` if they are large. */
  list(
    stream: StreamRef,
    state: ScheduleState,
    range: { after: { dueMs: number; id: string }; limit: number; dueBy?: number },
  ): Promise<{ rows: ScheduleRow[]; more: boolean }>;
  recordOf(stream: StreamRef, id: string): Promise<string | undefined>;
  /** The `scheduleId` of each waiting schedule of a name, the newest first. */
  named(name: string): Promise<string[]>;
  /** Makes the schedules of one due time due now. */
  hurry(stream: StreamRef, dueMs: number): Promise<void>;
}

export interface ArchivedInstances {
  page(
    stream: StreamRef,
    list: InstanceList,
    range: { after: ListPosition; untilMs: number; limit: number },
  ): Promise<ListPosition[]>;
  clear(stream: StreamRef): Promise<void>;
}

/** A group on one stream, as it was last saved. */
export interface SavedGroup {
  /** The stream's topic and partition. */
  topic: string;
  partition: number;
  name: string;
  /** `<count of saves> <random>`. */
  revision: string;
}

/** What has changed in a group since the save `after`. A row without a value is removed. */
export interface GroupSave extends SavedGroup {
  after: string | undefined;
  place: string;
  record: string | undefined;
  /** The rows replace all earlier rows. */
  whole: boolean;
  rows: Map<string, string | undefined>;
}

export interface ArchivedGroups {
  list(): Promise<SavedGroup[]>;
  /** False if another save has come between. */
  save(save: GroupSave): Promise<boolean>;
  /** The group and a page of its rows after the name `after`, read consistently. */
  read(
    stream: StreamRef,
    name: string,
    after: string,
  ): Promise<{ revision: string; place: string; record?: string; rows: [string, string][] } | undefined>;
  remove(stream: StreamRef, name: string): Promise<void>;
  /** Removes the rows whose name begins with `prefix` and whose value is a time before `beforeMs`. */
  sweep(stream: StreamRef, name: string, prefix: string, beforeMs: number): Promise<void>;
}

export type ArchivedRecordKind = 'topic' | 'series' | 'outlines' | 'store';

/** JSON by kind and name. */
export interface ArchivedRecords {
  get(kind: ArchivedRecordKind, name: string): Promise<string | undefined>;
  list(kind: ArchivedRecordKind): Promise<Map<string, string>>;
  /** Stores a record, or removes it, unless it has changed since it was `expected`. */
  swap(
    kind: ArchivedRecordKind,
    name: string,
    expected: string | undefined,
    next: { json: string; dueMs?: number } | undefined,
  ): Promise<boolean>;
  /** Infinity if none has a due time. */
  firstDueMs(kind: ArchivedRecordKind): Promise<number>;
  /** Gives those that are due, earliest first, and makes them due at `untilMs` instead. */
  claim(
    kind: ArchivedRecordKind,
    claim: { now: number; untilMs: number; limit: number },
  ): Promise<[name: string, json: string][]>;
}

export interface ArchiveStore extends SnapshotStore {
  readonly streams: ArchivedStreams;
  readonly schedules: ArchivedSchedules;
  readonly instances: ArchivedInstances;
  readonly groups: ArchivedGroups;
  readonly records: ArchivedRecords;
  /** Called by several pods at once, and again until it succeeds. With `inspects`, older tables are not migrated. */
  prepare(inspects: boolean): Promise<void>;
  /** Ends its connections, and the calls on them. The next call connects again. */
  disconnect(): void;
  page(stream: StreamRef, query: LogQuery): Promise<AsOf<Omit<Page, 'extent'>>>;
  /** The entries with these IDs that the archive has, as many as fit in `bytes`. */
  find(stream: StreamRef, ids: readonly string[], bytes: number): Promise<LogEntry[]>;
  /** How many entries the archive has up to and including `id`. */
  countThrough(stream: StreamRef, id: string): Promise<number>;
  keyPages(stream: StreamRef, query: KeyPagesQuery): Promise<ArchivedKeyPage[]>;
  /** The last versions of those keys that have any. */
  versions(stream: StreamRef, keys: readonly string[]): Promise<AsOf<{ versions: Map<string, number> }>>;
}

export const archiveSchema = z
  .custom<StoreSource<Archive>>(isStoreSource, { error: 'expected postgresArchive(...)' })
  .optional();
