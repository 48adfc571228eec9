import { z } from 'zod';
import { configError, type StreamBusError } from '../../core/errors.js';
import { type Duration, parseOptions, positiveDuration } from '../../core/options.js';
import { MAX_PARTITIONS, sameStreams, type Topic, topicFault, topicFrom, type TopicRecord } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { StreamControl } from '../../redis/control/stream-control.js';
import { readTopicStatus, type TopicStatus } from './topic-status.js';

/** Changes to a topic's options: a value sets the option, `null` clears it, and an option left out stays as it is. */
export interface TopicChanges {
  /** As `retention.maxAge` in `TopicOptions`. */
  maxAge?: Duration | null;
  /** As `retention.maxLength` in `TopicOptions`. */
  maxLength?: number | null;
  /** How long publishing remembers a business ID. */
  dedup?: Duration | null;
  /** The number of partitions. Can change only if the topic has never held an event; restart its readers afterwards. */
  partitions?: number | null;
  /** The Redis key of the topic's stream. Can change only when `partitions` can. */
  stream?: string | null;
  /** In entries that another program writes, the field that holds the key. */
  keyField?: string | null;
  /** The type of entries without a `type` field. */
  defaultType?: string | null;
  /** Pass `null` if readers no longer need a `decode` function. */
  decoded?: null;
  /** Pass `null` if no aggregate uses the topic any more. The topic may then have retention. */
  eventSourced?: null;
}

const text = z.string().min(1).nullish();
const changesSchema = z
  .strictObject({
    maxAge: positiveDuration.nullish(),
    maxLength: z.int().positive().nullish(),
    dedup: positiveDuration.nullish(),
    partitions: z.int().min(1).max(MAX_PARTITIONS).nullish(),
    stream: text,
    keyField: text,
    defaultType: text,
    decoded: z.null().optional(),
    eventSourced: z.null().optional(),
  })
  .transform(({ maxAge, dedup, ...rest }) => ({ ...rest, maxAgeMs: maxAge, dedupMs: dedup }));

type Changes = z.output<typeof changesSchema>;

/** Shows and changes the topics of a namespace. It needs no application code. */
export class TopicAdmin {
  constructor(private readonly env: BusEnv) {}

  /** Every recorded topic, or those chosen, in alphabetical order. */
  async status(chosen: (topic: Topic) => boolean = () => true): Promise<TopicStatus[]> {
    return Promise.all((await this.env.topics.list()).filter(chosen).map((topic) => readTopicStatus(this.env, topic)));
  }

  /** Fails with `NOT_FOUND`. */
  async statusOf(name: string): Promise<TopicStatus> {
    return readTopicStatus(this.env, await this.env.topics.find(name));
  }

  /**
   * Changes a topic's record, which running processes take up within seconds. Fails with `NOT_FOUND`, and with
   * `INVALID_CONFIG` for options that cannot go together, or that would move a topic which holds events.
   */
  async set(name: string, input: TopicChanges): Promise<TopicStatus> {
    const changes = parseOptions(changesSchema, input, `Changing topic "${name}"`);
    await this.env.topics.find(name);
    const moving = changes.partitions !== undefined || changes.stream !== undefined;
    try {
      await this.env.topics.update(name, async (record = {}) => {
        const next = changed(name, record, changes);
        const [from, to] = [topicFrom(name, record), topicFrom(name, next)];
        if (!sameStreams(from, to)) await this.closeStreams(from);
        return next;
      });
    } finally {
      // Reopen the topic's current streams, so that none stays closed after a refusal or a retry after a crash.
      if (moving) await this.openStreams(await this.env.topics.find(name));
    }
    return this.statusOf(name);
  }

  // Closing and checking are one script, so no event can slip into a stream that is about to be left.
  private async closeStreams(topic: Topic): Promise<void> {
    const { entriesAdded } = await readTopicStatus(this.env, topic);
    if (entriesAdded > 0) throw holdsEvents(topic.name);
    for (const stream of this.env.topics.streams(topic)) {
      if (!(await new StreamControl(this.env.redis, stream).close())) throw holdsEvents(topic.name);
      const { events = 0, scheduled = 0 } = (topic.archive && (await this.env.streamSync.stored(stream))) || {};
      if (events + scheduled > 0) throw holdsEvents(topic.name);
    }
  }

  private async openStreams(topic: Topic): Promise<void> {
    for (const stream of this.env.topics.streams(topic)) await new StreamControl(this.env.redis, stream).open();
  }
}

function changed(name: string, record: TopicRecord, changes: Changes): TopicRecord {
  const next: TopicRecord = { ...record };
  for (const [option, value] of Object.entries(changes)) {
    if (value === null) Reflect.deleteProperty(next, option);
    else if (value !== undefined) Reflect.set(next, option, value);
  }
  next.partitions ??= 1;
  const fault = topicFault(next);
  if (fault) throw configError('bad-option', `Topic "${name}" was not changed: ${fault}.`);
  return next;
}

function holdsEvents(name: string): StreamBusError {
  return configError(
    'in-use',
    `Topic "${name}" holds events or schedules, so its "partitions" and "stream" cannot change: keys would lose their order and history. ` +
      'To migrate, create a topic with the new options, and move the history with "streambus export" and "import".',
  );
}
