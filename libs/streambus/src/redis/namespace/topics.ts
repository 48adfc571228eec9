import { isDeepStrictEqual } from 'node:util';
import { configError, type StreamBusError } from '../../core/errors.js';
import { definitionsOfTopic } from '../../core/events/event-type.js';
import {
  partitionOf,
  sameStreams,
  type Topic,
  topicFault,
  topicFrom,
  type TopicRecord,
  type TopicSettings,
} from '../../core/topic.js';
import { Stream, streamsOf } from './keys.js';
import type { Registry } from './registry.js';
import { holdsBusState } from '../../core/archiving/bus-topics.js';
import { AUDIT_TOPIC } from '../../core/reporting/audit.js';
import type { StreamRef } from '../../core/log/log.js';

const OPTION_NAMES: Partial<Record<keyof TopicRecord, string>> = {
  maxAgeMs: 'retention.maxAge',
  maxLength: 'retention.maxLength',
  dedupMs: 'dedup',
};

const ARCHIVE_LEVELS = [false, 'background', true];

/** The records of archived topics, of which the registry has only a copy. */
export interface ArchivedTopics {
  read(name: string): Promise<TopicRecord | undefined>;
  /** Stores what `change` makes of the record, if that is archived. */
  update(name: string, change: (saved: TopicRecord | undefined) => Promise<TopicRecord>): Promise<TopicRecord>;
}

/** The options of the topics that this process uses, agreed with what the registry records. */
export class Topics {
  /** This process has given an existing topic an archive, or a stronger one. */
  hasRaisedArchive = false;
  private readonly known = new Map<string, { record: TopicRecord; topic: Topic }>();
  /** Archived topics refused for lack of an archive. They stay refused even if Redis loses their records. */
  private readonly refused = new Set<string>();

  constructor(
    private readonly registry: Registry,
    private readonly namespace: string,
    private readonly settings: Readonly<Record<string, TopicSettings>> = {},
    /** `'needed'` refuses an archived topic, for an application that has no archive. */
    private readonly archived?: ArchivedTopics | 'needed',
  ) {}

  /** The topic, if this process has resolved it. */
  peek(name: string): Topic | undefined {
    return this.known.get(name)?.topic;
  }

  /** The topics that this process has resolved. */
  used(): Topic[] {
    return [...this.known.values()].map(({ topic }) => topic);
  }

  /**
   * Records the topic if it is new, with this process's options and `demands`. Fails with `INVALID_CONFIG` if they
   * contradict the recorded ones.
   */
  async resolve(name: string, demands?: Pick<TopicRecord, 'eventSourced'>): Promise<Topic> {
    const known = this.known.get(name);
    if (known && (!demands?.eventSourced || known.record.eventSourced)) return known.topic;
    // Compare the configured options only the first time: an operator's later change fails only the next boot.
    const stated = { ...(!known && this.settingsOf(name)?.stated), ...demands };
    const hasArchive = typeof this.archived === 'object';
    if (!hasArchive && stated.archive === false) delete stated.archive;
    const change = (stored = known?.record) => {
      const isOpen = (stated.archive ?? stored?.archive ?? stated.stream ?? stored?.stream) === undefined;
      const byDefault = hasArchive && isOpen && (!stored || holdsBusState(name));
      const wanted = byDefault ? { ...stated, archive: name !== AUDIT_TOPIC || ('background' as const) } : stated;
      this.hasRaisedArchive ||= !!stored && levelOf(wanted) > levelOf(stored);
      return merge(name, stored, wanted);
    };
    if (this.refused.has(name)) throw needsArchive(name);
    const record = await this.update(name, change, stated.archive === false || stated.stream !== undefined);
    if (!record.archive || this.archived !== 'needed') return this.remember(name, record);
    this.refused.add(name);
    throw needsArchive(name);
  }

  /** Changes a topic's record: first in the archive, if it is archived. A topic that `optsOut` is not looked for there. */
  update(
    name: string,
    change: (record: TopicRecord | undefined) => TopicRecord | Promise<TopicRecord>,
    optsOut = false,
  ): Promise<TopicRecord> {
    const { archived } = this;
    return this.registry.update<TopicRecord>('topic', name, async (inRedis) => {
      const next = inRedis || optsOut || typeof archived !== 'object' ? await change(inRedis) : undefined;
      if (next && (!next.archive || isDeepStrictEqual(next, inRedis))) return next;
      if (typeof archived !== 'object') throw needsArchive(name);
      return archived.update(name, async (saved) => change(saved ?? inRedis));
    });
  }

  /** For a process that has found that the archive decides one of the topic's streams. */
  async learnArchived(name: string): Promise<Topic> {
    if (typeof this.archived !== 'object') throw needsArchive(name);
    return this.remember(name, await this.update(name, (record) => ({ partitions: 1, ...record, archive: true })));
  }

  async resolveConfigured(): Promise<void> {
    for (const name of Object.keys(this.settings)) await this.resolve(name);
  }

  /** A recorded topic, without recording one. Fails with `NOT_FOUND`. */
  async find(name: string): Promise<Topic> {
    return (await this.lookUp(name)) ?? topicFrom(name, await this.registry.find<TopicRecord>('topic', name));
  }

  /** Like `find`, but undefined if there is none. */
  async lookUp(name: string): Promise<Topic | undefined> {
    const { archived } = this;
    const record =
      (await this.registry.read<TopicRecord>('topic', name)) ??
      (typeof archived === 'object' ? await archived.read(name) : undefined);
    return record && topicFrom(name, record, this.settingsOf(name)?.decode);
  }

  /** A stream with the options that its topic has by now. */
  current(stream: StreamRef): Stream {
    const topic = this.peek(stream.topic.name);
    const isNewer = topic && sameStreams(topic, stream.topic) && levelOf(topic) >= levelOf(stream.topic);
    return isNewer && topic !== stream.topic
      ? new Stream(this.namespace, topic, stream.partition)
      : Stream.of(this.namespace, stream);
  }

  /** Every recorded topic of the namespace. */
  async list(): Promise<Topic[]> {
    const records = await this.registry.list<TopicRecord>('topic');
    return [...records].map(([name, record]) => topicFrom(name, record, this.settingsOf(name)?.decode));
  }

  streams(topic: Topic): Stream[] {
    return streamsOf(this.namespace, topic);
  }

  /** Fails with `NOT_FOUND` for a topic that is neither recorded nor named by an event class of this process. */
  async streamOfKey(name: string, key: string): Promise<Stream> {
    const topic = this.peek(name) ?? (await (definitionsOfTopic(name).size > 0 ? this.resolve(name) : this.find(name)));
    return new Stream(this.namespace, topic, partitionOf(key, topic.partitions));
  }

  /** The streams of the named topics. Topics that are not recorded are skipped. */
  async recordedStreams(names: readonly string[]): Promise<Stream[]> {
    return (await this.list()).filter(({ name }) => names.includes(name)).flatMap((topic) => this.streams(topic));
  }

  /** Reloads the topics' options, and records again any topics that Redis has lost. Returns the lost topics' names. */
  async refresh(): Promise<string[]> {
    const known = [...this.known];
    const records = await this.registry.list<TopicRecord>('topic');
    const lost = known.filter(([name]) => !records.has(name));
    for (const [name, { record }] of lost) {
      records.set(name, await this.registry.update<TopicRecord>('topic', name, (current) => current ?? record));
    }
    for (const [name] of known) this.remember(name, records.get(name)!);
    return lost.map(([name]) => name);
  }

  private settingsOf(name: string): TopicSettings | undefined {
    return Object.hasOwn(this.settings, name) ? this.settings[name] : undefined;
  }

  private remember(name: string, record: TopicRecord): Topic {
    // A Redis that has gone back to an old file may have the topic as it was before it was archived.
    const before = this.known.get(name)?.record;
    if (before && levelOf(before) > levelOf(record)) return this.peek(name)!;
    const topic = topicFrom(name, record, this.settingsOf(name)?.decode);
    this.known.set(name, { record, topic });
    return topic;
  }
}

function levelOf({ archive = false }: TopicRecord): number {
  return ARCHIVE_LEVELS.indexOf(archive);
}

function needsArchive(name: string): StreamBusError {
  return configError(
    'not-available',
    `Topic "${name}" is archived, so this process needs access to the archive. Give StreamBusModule the "archive" option, or the CLI --archive URL.`,
  );
}

function merge(name: string, recorded: TopicRecord | undefined, stated: TopicRecord): TopicRecord {
  const merged: TopicRecord = { partitions: 1, ...recorded };
  for (const [option, value] of Object.entries(stated) as [keyof TopicRecord, unknown][]) {
    if (value === undefined) continue;
    // The first record fixes the `stream` option for good, even by leaving it unset.
    const settled = recorded && (recorded[option] !== undefined || option === 'stream');
    const isRaised = option === 'archive' && levelOf(stated) > levelOf(merged);
    if (settled && recorded[option] !== value && !isRaised) {
      throw configError(
        'contradicts-record',
        `Topic "${name}" is recorded with ${OPTION_NAMES[option] ?? option} ${JSON.stringify(recorded[option]) ?? 'unset'}, but this service gives ${JSON.stringify(value)}. ` +
          (option === 'archive'
            ? 'An archive cannot be switched off or weakened, so leave the option out.'
            : `Leave the option out to inherit it, or change the record with "streambus topic set ${name}".`),
      );
    }
    Object.assign(merged, { [option]: value });
  }
  const fault = topicFault(merged);
  if (fault)
    throw configError(
      'contradicts-record',
      `Topic "${name}": ${fault}. Change its options, or the record with "streambus topic set ${name}".`,
    );
  return merged;
}
