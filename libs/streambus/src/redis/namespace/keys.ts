import type { StreamRef } from '../../core/log/log.js';
import type { InstanceList } from '../../core/sagas/listing.js';
import { streamName, type Topic } from '../../core/topic.js';

/** One stream of a topic, with the keys that serve it. They all share its Cluster slot. */
export class Stream implements StreamRef {
  /** `orders`, or `orders:3` with several partitions. */
  readonly name: string;
  readonly key: string;
  private readonly prefix: string;

  constructor(
    readonly namespace: string,
    readonly topic: Topic,
    readonly partition: number,
  ) {
    this.name = streamName(topic, partition);
    this.key = topic.stream ?? `${namespace}:${this.name}`;
    const tag = /^[^{]*\{([^}]+)\}/.exec(this.key)?.[1];
    this.prefix = tag === undefined ? `${namespace}:{${this.key}}:` : `${namespace}:{${tag}}:${this.key}:`;
  }

  static of(namespace: string, ref: StreamRef): Stream {
    return ref instanceof Stream ? ref : new Stream(namespace, ref.topic, ref.partition);
  }

  /** A key beside the stream. `thing` has no colon and the owner's name comes last, so no two can collide. */
  beside(thing: string, owner?: string): string {
    return owner === undefined ? this.prefix + thing : `${this.prefix}${thing}:${owner}`;
  }

  /** Hash: `:<key>` gives `<version> <id>` of the key's last event, and `<version>:<key>` the ID of an earlier one. */
  get index(): string {
    return this.beside('index');
  }

  /** Hash: `<type> <business ID>` gives `<id> <version> <digest>` of the first publish. */
  get dedup(): string {
    return this.beside('dedup');
  }

  /** Hash: a `unique` or outbox token gives `<expiry in ms> <id> <version>`. */
  get once(): string {
    return this.beside('once');
  }

  /**
   * Hash: `trimmedThrough` is the last ID that retention has removed and `trimmed` how many entries; `partitions` turns
   * away publishers that missed a change of that option.
   */
  get meta(): string {
    return this.beside('meta');
  }

  /** Stream: other programs' entries, until the archive has committed them. */
  get inbox(): string {
    return this.beside('inbox');
  }

  /** Sorted set: the IDs of waiting schedules, in sortable form, scored by their due time. */
  get schedule(): string {
    return this.beside('schedule');
  }

  /** Sorted set: like `schedule`, for those whose event was refused when it came due. */
  get refusedSchedule(): string {
    return this.beside('schedule-refused');
  }

  /** Hash: the members of those two sets give their events. */
  get scheduledEvents(): string {
    return this.beside('schedule-events');
  }

  /** Hash: a schedule's name gives its member of those sets. */
  get scheduleNames(): string {
    return this.beside('schedule-names');
  }

  /** Sorted sets: a saga's lists of IDs, as core/sagas/listing.ts has them. */
  get instances(): Record<InstanceList, string> {
    const [open, due, waiting] = ['open', 'due', 'waiting'].map((list) => this.beside(`${list}-instances`));
    return { open: open!, due: due!, waiting: waiting! };
  }

  /** Hash: by reader, such as `projection revenue 3`, the oldest ID that it needs. Retention keeps that ID and all later. */
  get needs(): string {
    return this.beside('needs');
  }
}

export function streamsOf(namespace: string, topic: Topic): Stream[] {
  return Array.from({ length: topic.partitions }, (_, partition) => new Stream(namespace, topic, partition));
}

/** A key or channel of the whole namespace. No topic has an empty name, so the double colon keeps it from any stream. */
export function namespaceKey(namespace: string, thing: string): string {
  return `${namespace}::${thing}`;
}

/** Hash: the namespace's format, and a record for each topic, group and projection. */
export function registryKey(namespace: string): string {
  return namespaceKey(namespace, 'registry');
}

/** Hash: each running process gives `<its format> <the end of its lease>`. It shares the registry's Cluster slot. */
export function processesKey(namespace: string): string {
  return `${namespace}:{${registryKey(namespace)}}:processes`;
}

/** Carries `topic:partition` whenever that stream has a new earliest schedule. */
export function scheduleChannel(namespace: string): string {
  return namespaceKey(namespace, 'schedules');
}
