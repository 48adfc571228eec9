import { configError } from '../../core/errors.js';
import { definitionsOfTopic } from '../../core/events/event-type.js';
import {
  partitionOf,
  type Topic,
  topicFault,
  topicFrom,
  type TopicRecord,
  type TopicSettings,
} from '../../core/topic.js';
import { Stream, streamsOf } from './keys.js';
import type { Registry } from './registry.js';

const OPTION_NAMES: Partial<Record<keyof TopicRecord, string>> = {
  maxAgeMs: 'retention.maxAge',
  maxLength: 'retention.maxLength',
  dedupMs: 'dedup',
};

/** The options of the topics that this process uses, agreed with what the registry records. */
export class Topics {
  private readonly known = new Map<string, { record: TopicRecord; topic: Topic }>();

  constructor(
    private readonly registry: Registry,
    private readonly namespace: string,
    private readonly settings: Readonly<Record<string, TopicSettings>> = {},
    /** Runs before a topic is first recorded as archived. */
    private readonly beforeArchiving: (topic: Topic) => Promise<void> = async () => {},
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
    // An operator may have changed an option since the boot, which only the next boot objects to.
    const stated = { ...(!known && this.settingsOf(name)?.stated), ...demands };
    return this.remember(
      name,
      await this.registry.update<TopicRecord>('topic', name, async (record) => {
        const merged = merge(name, record, stated);
        if (merged.archive && !record?.archive) await this.beforeArchiving(topicFrom(name, merged));
        return merged;
      }),
    );
  }

  async resolveConfigured(): Promise<void> {
    for (const name of Object.keys(this.settings)) await this.resolve(name);
  }

  /** A recorded topic, without recording one. Fails with `NOT_FOUND`. */
  async find(name: string): Promise<Topic> {
    return topicFrom(name, await this.registry.find<TopicRecord>('topic', name), this.settingsOf(name)?.decode);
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

  /** The streams of those of these topics that are recorded. */
  async recordedStreams(names: readonly string[]): Promise<Stream[]> {
    return (await this.list()).filter(({ name }) => names.includes(name)).flatMap((topic) => this.streams(topic));
  }

  /** Takes up options that an operator has changed, and records again the topics that Redis has lost, naming those. */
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
    const topic = topicFrom(name, record, this.settingsOf(name)?.decode);
    this.known.set(name, { record, topic });
    return topic;
  }
}

function merge(name: string, recorded: TopicRecord | undefined, stated: TopicRecord): TopicRecord {
  const merged: TopicRecord = { partitions: 1, ...recorded };
  for (const [option, value] of Object.entries(stated) as [keyof TopicRecord, unknown][]) {
    if (value === undefined) continue;
    // Where a topic's events are is settled by its first record, whether that named a stream or not.
    const settled = recorded && (recorded[option] !== undefined || option === 'stream');
    if (settled && recorded[option] !== value) {
      throw configError(
        'contradicts-record',
        `Topic "${name}" is recorded with ${OPTION_NAMES[option] ?? option} ${JSON.stringify(recorded[option]) ?? 'unset'}, but this service gives ${JSON.stringify(value)}. ` +
          `Leave the option out to inherit it, or change the record with "streambus topic set ${name}".`,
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
