import type { GroupDefinition } from '../../core/consuming/group-definition.js';
import { hasCode, quote } from '../../core/errors.js';
import type { Build } from '../../core/catalog/build.js';
import { type DecodedEvent, EntryDecoder, whyUnknown } from '../../core/events/decode.js';
import { encodeAs } from '../../core/events/encode.js';
import { definitionsOfTopic, type EventDefinition } from '../../core/events/event-type.js';
import { lacksValues } from '../../core/events/personal-fields.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { earlier } from '../../core/log/intervals.js';
import { type PageSize, pagesOf } from '../../core/log/log.js';
import { checkedActive, partialFault, storeFault } from '../../core/projecting/generations.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import type { ProjectionDefinition } from '../../core/projecting/projection.js';
import { MAX_ID, timeOfId } from '../../core/log/stream-id.js';
import type { Topic } from '../../core/topic.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { movedTypeFault } from '../../redis/consuming/group-moves.js';
import type { GroupRecord } from '../../redis/consuming/group-record.js';
import { trimmedFault } from '../../redis/consuming/group-setup.js';
import { RecordedGroup } from '../groups/recorded-group.js';
import { readShownLease } from '../projections/projection-status.js';
import { FORMAT } from '../../redis/namespace/format.js';
import type { Mismatch } from './mismatch.js';
import { SnapshotCheck } from './snapshot-check.js';

const PAGE: PageSize = { count: 1_000, bytes: 4 * 1024 * 1024 };
const MAX_TRIED = 100;
const MAX_NAMED = 1_000;
const DAY_MS = 86_400_000;

/** Reads the whole history of the topics of this process's event classes, and writes nothing. */
export class Check {
  events = 0;
  readonly misfits: Mismatch[] = [];
  private invalid = 0;
  /** By class: how many of its stored events have been encoded again as a test. */
  private readonly tried = new Map<EventDefinition, number>();

  constructor(
    private readonly env: BusEnv,
    private readonly build: Build,
    private readonly onProgress: (events: number) => void,
  ) {}

  async run(): Promise<void> {
    const { env, build } = this;
    await this.noteFormat();
    await env.eviction.look();
    if (env.eviction.fault) this.add('refused-boot', true, env.eviction.fault.message);
    this.judgeKeyStore();
    for (const topic of await env.topics.list()) {
      const definitions = definitionsOfTopic(topic.name);
      if (definitions.size === 0) continue;
      const recorded = await RecordedGroup.list(env, topic.name);
      const sharing = build.aggregates.filter((one) => one.topic === topic.name && one.version && one.snapshotEvery);
      const samples = await Promise.all(sharing.map((aggregate) => SnapshotCheck.begin(env, topic, aggregate)));
      const { unknown, sealed, firstId } = await this.read(topic, EntryDecoder.for(topic, definitions), samples);
      for (const [type, count] of unknown) await this.judgeType(topic.name, type, count, recorded);
      if (firstId !== undefined)
        for (const group of build.groups) await this.judgeGroup(topic, group, firstId, recorded);
      for (const type of sealed) this.judgeSealed(topic.name, type);
      for (const sample of samples) this.judgeSnapshots(sample);
    }
    for (const projection of build.projections) await this.judgeProjection(projection);
    if (this.invalid > MAX_NAMED)
      this.add('invalid-event', true, `${plural(this.invalid - MAX_NAMED, 'more event')} cannot be read.`);
  }

  private async noteFormat(): Promise<void> {
    const older = await this.env.registry.olderFormat();
    if (older === undefined) return;
    this.add(
      'older-format',
      false,
      `This build migrates the namespace from stored format ${older} to ${FORMAT}, and boots only once every earlier pod has stopped. Until then, projections that are stored outside Redis cannot be compared.`,
    );
  }

  private async read(topic: Topic, decoder: EntryDecoder, samples: readonly SnapshotCheck[]) {
    const { topics, log, personal } = this.env;
    const unknown = new Map<string, number>();
    const sealed = new Set<string>();
    let firstId: string | undefined;
    for (const stream of topics.streams(topic)) {
      for await (const entries of pagesOf(log, stream, PAGE)) {
        firstId = earlier(firstId ?? MAX_ID, entries[0]!.id);
        const stored = entries.map(({ fields }) => fields);
        for (const [place, fields] of (await personal.open(stored, decoder)).entries()) {
          for (const sample of samples) sample.take(entries[place]!, fields);
          const decoded = decoder.decode(fields);
          if (decoded.kind === 'event') this.judgeSchema(decoded, fields);
          else if (decoded.kind === 'unknown-type') unknown.set(decoded.type, (unknown.get(decoded.type) ?? 0) + 1);
          else if (decoded.kind === 'sealed') sealed.add(decoder.definitionOf(decoded.type)!.type);
          else if (++this.invalid <= MAX_NAMED) {
            const why =
              decoded.kind === 'invalid'
                ? decoded.error.message
                : `Its schema ${decoded.schema} is newer than its class.`;
            this.add(
              'invalid-event',
              true,
              `${stream.name}/${entries[place]!.id} (${decoded.type ?? 'no type'}): ${why}`,
            );
          }
        }
        this.onProgress((this.events += entries.length));
      }
    }
    return { unknown, sealed, firstId };
  }

  /** A decoded event must encode again. Otherwise this build would refuse to publish events of that class. */
  private judgeSchema({ definition, event, meta }: DecodedEvent, fields: readonly string[]): void {
    const tried = this.tried.get(definition) ?? 0;
    if (tried >= MAX_TRIED || !(definition.validate ?? definition.subjectOf) || lacksValues(fields)) return;
    this.tried.set(definition, tried + 1);
    try {
      encodeAs(definition, event, { businessId: meta.businessId });
    } catch (error) {
      if (!hasCode(error, 'INVALID_EVENT')) return;
      this.tried.set(definition, MAX_TRIED);
      this.add(
        'invalid-event',
        true,
        `This build would refuse to publish ${definition.eventClass.name}: ${error.message}`,
      );
    }
  }

  private async judgeType(topic: string, type: string, count: number, recorded: RecordedGroup[]): Promise<void> {
    const { groups, aggregates } = this.build;
    const readers = aggregates.some((aggregate) => aggregate.topic === topic)
      ? ['an aggregate would refuse to load their keys']
      : [];
    for (const { name, storedAs, targets } of recorded) {
      if (!groups.some((group) => group.storedAs === storedAs)) continue;
      const listed = await targets.find(({ stream }) => stream.topic.name === topic)!.types();
      if (listed.includes(type)) readers.push(`group "${name}" handles them`);
    }
    const stakes = readers.length > 0 ? `, and ${readers.join(' and ')}` : '';
    this.add(
      'type-without-class',
      readers.length > 0,
      `Topic "${topic}" has ${plural(count, 'event')} of type ${quote(type)}, for which there is no class${stakes}. If it was renamed, list it in "formerly".`,
    );
  }

  /** The event types that the build's groups, projections and aggregates read. */
  private get readTypes(): EventDefinition[] {
    const { groups, projections, aggregates } = this.build;
    return [
      ...groups
        .flatMap(({ handlers }) => [...handlers.values()].flatMap((ofTopic) => [...ofTopic.values()]))
        .map(({ definition }) => definition),
      ...projections.flatMap(({ events }) => [...events.values()].flatMap((ofTopic) => [...ofTopic.values()])),
      ...aggregates.flatMap(({ events }) => [...events.values()]),
    ];
  }

  private judgeKeyStore(): void {
    const personal = this.env.personal.reads ? undefined : this.readTypes.find(({ subjectOf }) => subjectOf);
    if (personal)
      this.add(
        'personal-data',
        true,
        `${personal.eventClass.name} has @Personal fields. Give StreamBusModule "personalData".`,
      );
  }

  private judgeSealed(topic: string, type: string): void {
    if (!this.readTypes.some((read) => read.topic === topic && read.type === type)) return;
    this.add(
      'personal-data',
      true,
      `An event of topic "${topic}" ${whyUnknown({ kind: 'sealed', type, schema: 1, key: undefined })}.`,
    );
  }

  private async judgeGroup(
    found: Topic,
    definition: GroupDefinition,
    firstId: string,
    recorded: RecordedGroup[],
  ): Promise<void> {
    const [topic, { name, storedAs, handlers, options }] = [found.name, definition];
    if (!handlers.has(topic) || recorded.some((group) => group.storedAs === storedAs)) return;
    const faults = await Promise.all(
      this.env.topics.streams(found).map((stream) => trimmedFault(this.env.log, stream, definition)),
    );
    const record = await this.env.registry.read<GroupRecord>('group', storedAs);
    const fault = faults.find(Boolean) ?? (await movedTypeFault(this.env, definition, record));
    if (fault) this.add('new-group', true, fault);
    const absent = recorded.find((other) => !this.build.groups.some((group) => group.storedAs === other.storedAs));
    const lacksFrom = options.from === undefined && timeOfId(firstId) < Date.now() - DAY_MS;
    const remedy = absent
      ? ` This build lacks group "${absent.name}": if that is its former name, give it formerly: '${absent.storedAs}'.`
      : lacksFrom
        ? ' Its boot would fail without "from".'
        : '';
    this.add(
      'new-group',
      absent !== undefined || lacksFrom,
      `Group "${name}" would start afresh on topic "${topic}", from ${options.from ?? 'start'}.${remedy}`,
    );
  }

  private async judgeProjection(definition: ProjectionDefinition): Promise<void> {
    const record = await this.env.registry.read<ProjectionRecord>('projection', definition.name);
    const generation = record && (await readShownLease(this.env, definition.name, record)).generation;
    const streams = await this.env.topics.recordedStreams([...definition.events.keys()]);
    const partial =
      (!record || definition.store === 'memory') && (await partialFault(this.env.log, definition, streams));
    const fault = storeFault(record, definition) ?? partial;
    if (fault) this.add('changed-projection', true, fault);
    try {
      if (generation) checkedActive({ count: 1, generations: [generation] }, definition);
    } catch (error) {
      this.add('changed-projection', true, describeFailure(error).message);
    }
  }

  private judgeSnapshots({ aggregate, wrongKeys }: SnapshotCheck): void {
    if (wrongKeys.length === 0) return;
    const others = wrongKeys.length > 1 ? ` and ${plural(wrongKeys.length - 1, 'other')}` : '';
    this.add(
      'changed-aggregate',
      true,
      `The stored snapshot of aggregate ${aggregate.target.name} for key ${quote(wrongKeys[0]!)}${others} differs from what this build makes of the same events. Raise "version" in its @Aggregate above ${aggregate.version}.`,
    );
  }

  private add(kind: Mismatch['kind'], breaks: boolean, message: string): void {
    this.misfits.push({ kind, breaks, message });
  }
}
