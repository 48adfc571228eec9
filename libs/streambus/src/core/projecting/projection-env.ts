import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import type { Clock } from '../time/clock.js';
import type { LogEnv, ReaderEnv } from '../env.js';
import type { KeyReader } from '../event-store/ports.js';
import { EntryDecoder } from '../events/decode.js';
import type { Log } from '../log/log.js';
import type { PersonalData } from '../personal/personal-data.js';
import type { Timing } from '../time/timing.js';
import type { LeaseCandidate, ProjectionRecord, ProjectionRecords } from './ports.js';
import type { ProjectionDefinition } from './projection.js';
import type { ProjectionStore } from './store.js';
import type { ProjectedStream } from './stream-event.js';
import type { Outlines } from './outline.js';

/** One projection in one process: its class, its store, its streams and its shared records. */
export class ProjectionEnv implements LogEnv {
  readonly name: string;
  readonly log: Log;
  /** Reads a key's events where Redis's going back cannot cut them short. */
  readonly histories: KeyReader;
  readonly clock: Clock;
  readonly timing: Timing | undefined;
  readonly logger: Logger;
  readonly candidate: LeaseCandidate;
  /** True for a memory store: each process has its own copy of the projection, and so its own lease. */
  readonly local: boolean;
  readonly personal: PersonalData;
  /** What `from: 'now'` meant at the first boot. It is kept here too, so that a loss of Redis does not move it. */
  starts: ProjectionRecord['starts'];
  private known: { signature: string; streams: ProjectedStream[] } | undefined;

  constructor(
    env: ReaderEnv & { histories: KeyReader },
    readonly definition: ProjectionDefinition,
    readonly store: ProjectionStore,
    readonly records: ProjectionRecords,
  ) {
    const { name, version, lease: leaseMs } = definition;
    const writer = randomUUID();
    this.name = name;
    this.log = env.log;
    this.histories = env.histories;
    this.personal = env.personal;
    this.clock = env.clock;
    this.timing = env.timing;
    this.logger = env.logger.child({ projection: name, version });
    this.local = store.kind === 'memory';
    this.candidate = { lease: this.local ? `${version}/${writer}` : String(version), writer, version, leaseMs };
  }

  /** Only a projection stored in Redis needs outlines, since only it is lost when Redis loses data. */
  get outlines(): Outlines | undefined {
    return this.store.kind === 'redis' ? this.records.outlines : undefined;
  }

  register(onlyIfLost = false): Promise<void> {
    const { records, store, definition, starts } = this;
    const record = { version: definition.version, store: store.kind, topics: [...definition.events.keys()], starts };
    const repairable = definition.perKey && !definition.tables;
    return records.register({ ...record, ...(repairable && { repairable }) }, onlyIfLost);
  }

  /** The streams to read. They change if an operator repartitions a topic that is still empty. */
  async streams(): Promise<ProjectedStream[]> {
    const { events } = this.definition;
    const byTopic = await Promise.all(Array.from(events.keys(), (topic) => this.log.streams(topic)));
    const signature = JSON.stringify(byTopic.map((streams) => streams[0]!.topic));
    if (this.known?.signature === signature) return this.known.streams;
    const streams = byTopic.flatMap((ofTopic) => {
      const { topic } = ofTopic[0]!;
      const decoder = EntryDecoder.for(topic, events.get(topic.name)!);
      const decode = (fields: readonly string[]) => decoder.decode(fields);
      if (decoder.readsPersonal) this.personal.assertReads();
      const open = (entries: readonly (readonly string[])[]) => this.personal.open(entries, decoder);
      return ofTopic.map(({ name, partition }) => ({ name, topic, partition, decode, open }));
    });
    this.known = { signature, streams };
    return streams;
  }

  /** The name under which a generation records its needs. */
  readerOf(generation: number): string {
    return this.local ? `${generation} ${this.candidate.lease}` : String(generation);
  }
}
