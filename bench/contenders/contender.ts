import type { ConsumerGroupOptions } from 'nestjs-streambus';
import type { Payload } from '../workload.js';

/** `release` is the bus with the released library in its pods. */
export type ContenderName = 'bus' | 'release' | 'bullmq' | 'groupmq' | 'nats' | 'raw' | 'raw-same-entries';

/** One stream or queue. */
export interface Place {
  url: string;
  namespace: string;
  /** For the bus: the nodes of a Cluster to use instead, and the topic's partitions. */
  cluster?: { host: string; port: number }[];
  partitions?: number;
}

export interface Producer {
  add(payload: Payload): Promise<unknown>;
  addAll(payloads: Payload[]): Promise<unknown>;
  /** How many events Redis holds. */
  stored(): Promise<number>;
  /** How many the groups (or the queue's workers) have yet to read or acknowledge. */
  unfinished(groups: string[]): Promise<number>;
  /** Removes what groups leave behind, so that it does not weigh on the next trial. */
  forget?(groups: string[]): Promise<void>;
  close(): Promise<void>;
}

export interface Consuming {
  groups: string[];
  /** Queues take only `concurrency`. */
  options: ConsumerGroupOptions;
}

export type Handler = (payload: Payload) => Promise<void>;

export interface Counting {
  name: string;
  /** Where the documents are kept. Default: Redis. */
  postgresUrl?: string;
}

/** A count of events by country, which has been through the history once already. */
export interface Counter {
  rebuild(): Promise<unknown>;
  total(): Promise<number>;
  close(): Promise<void>;
}

export interface Contender {
  /** Whether consuming leaves the events in place, so that one backlog serves many trials. */
  keepsEvents: boolean;
  produce(place: Place): Promise<Producer>;
  /** Resolves to the function that stops it. */
  consume(place: Place, how: Consuming, handle: Handler): Promise<() => Promise<void>>;
  count?(place: Place, how: Counting): Promise<Counter>;
  /** Runs commands on one aggregate, one after the other, and gives its version. */
  command?(place: Place, count: number, onWarm: () => void): Promise<number>;
}

/** On demand, so that a process holds the code of one contender alone. */
export async function loadContender(name: ContenderName): Promise<Contender> {
  return ((await import(`./${name === 'release' ? 'bus' : name}.js`)) as { contender: Contender }).contender;
}
