import { backoffMs, RESEND_BACKOFF } from '../../core/time/backoff.js';
import { sleep } from '../../core/time/clock.js';
import { isPassing, type StreamBusError } from '../../core/errors.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { partitionsError } from '../../core/publishing/refusal.js';
import { partitionOf, sameStreams, type Topic } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';
import { toBusError } from '../connection/redis-error.js';
import type { PublishCall } from './publish-call.js';
import { type SinkShared, StreamWriter } from './stream-writer.js';

/** The partition of an event. An event without a key, business ID or token goes to a random one. */
function partitionOfEvent(event: EncodedEvent, partitions: number): number {
  const text = event.key ?? event.businessId ?? event.once?.formerly ?? event.once?.token;
  return text === undefined ? Math.floor(Math.random() * partitions) : partitionOf(text, partitions);
}

/** Routes a topic's events to its streams' writers. Until the topic's options are known, calls wait here in order. */
export class TopicWriter {
  private writers: StreamWriter[] = [];
  private routedBy: Topic | undefined;
  private unrouted: { call: PublishCall; places: readonly number[] }[] = [];
  private unresolved: StreamBusError | undefined;

  constructor(
    private readonly name: string,
    private readonly outlet: SinkShared,
    private readonly env: BusEnv,
  ) {}

  /** Why events are not getting through, if Redis has failed them. */
  get obstacle(): StreamBusError | undefined {
    return this.unresolved ?? this.writers.find((writer) => writer.obstacle)?.obstacle;
  }

  add(call: PublishCall, places: readonly number[]): void {
    const topic = this.env.topics.peek(this.name);
    if (topic && this.unrouted.length === 0 && this.env.eviction.isSafe) this.route(topic, call, places);
    else if (this.unrouted.push({ call, places }) === 1) void this.resolve();
  }

  private async resolve(): Promise<void> {
    for (let failures = 1; this.unrouted.length > 0; failures++) {
      try {
        await this.env.eviction.assertSafe();
        const topic = await this.env.topics.resolve(this.name);
        for (const { call, places } of this.unrouted.splice(0)) this.route(topic, call, places);
      } catch (thrown) {
        const error = (this.unresolved = toBusError(thrown));
        if (isPassing(error)) await sleep(this.env.clock, backoffMs(RESEND_BACKOFF, failures), this.outlet.closed);
        else for (const { call, places } of this.unrouted.splice(0)) call.answer(places, error);
        this.unrouted = this.unrouted.filter(({ call }) => !call.ended);
      }
    }
    this.unresolved = undefined;
  }

  private route(topic: Topic, call: PublishCall, places: readonly number[]): void {
    if (!this.routedBy || !sameStreams(this.routedBy, topic)) {
      this.routedBy = topic;
      this.writers = this.env.topics.streams(topic).map((stream) => new StreamWriter(stream, this.outlet, this.env));
    }
    if (topic.partitions === 1) return this.writers[0]!.add(call.part(places));
    const { expected } = call.conditions;
    const refusal = expected && partitionsError(topic, [...call.events, ...expected]);
    if (refusal) return call.answer(places, refusal);
    for (const [partition, own] of groupPlaces(places, (place) =>
      partitionOfEvent(call.events[place]!, topic.partitions),
    )) {
      this.writers[partition]!.add(call.part(own));
    }
  }
}

export function groupPlaces<Group>(places: Iterable<number>, groupOf: (place: number) => Group): Map<Group, number[]> {
  const groups = new Map<Group, number[]>();
  for (const place of places) {
    const group = groupOf(place);
    const members = groups.get(group);
    if (members) members.push(place);
    else groups.set(group, [place]);
  }
  return groups;
}
