import { configError } from '../core/errors.js';
import { EntryDecoder } from '../core/events/decode.js';
import { readEnvelope } from '../core/events/envelope.js';
import { addGeneration, updateCatalog } from '../core/projecting/catalog.js';
import { cursorOf, EMPTY_CHECKPOINT } from '../core/projecting/checkpoint.js';
import { shapeOf } from '../core/projecting/generations.js';
import { MemoryProjectionStore } from '../core/projecting/memory-store.js';
import { OpenGeneration } from '../core/projecting/open-generation.js';
import type { ProjectionDefinition } from '../core/projecting/projection.js';
import type { ProjectedStream } from '../core/projecting/stream-event.js';
import type { ViewTarget } from '../core/projecting/views/view.js';
import { systemClock } from '../core/time/clock.js';
import { topicFrom } from '../core/topic.js';
import type { OfflineEnv } from './offline-env.js';
import type { Recorded } from './recording.js';

/** Stands in for `tx` if the test gave none, and throws: SQL that no database has run proves nothing. */
const NO_DATABASE = {
  query() {
    throw configError(
      'not-available',
      'The projection runs SQL, which needs a database. Give the test the option "tx".',
    );
  },
};

/** One projection, written by the real writer to a memory store. */
export class ProjectionReader {
  readonly target: ViewTarget;
  private readonly store: MemoryProjectionStore;
  /** For the projection's own tables. */
  private readonly tx: unknown;
  private readonly streams = new Map<string, ProjectedStream>();
  private opened: Promise<OpenGeneration> | undefined;
  private position = 0;
  private turn: Promise<void> = Promise.resolve();

  constructor(
    private readonly definition: ProjectionDefinition,
    private readonly entries: readonly Recorded[],
    private readonly env: OfflineEnv,
  ) {
    this.tx = typeof definition.store === 'object' ? (env.tx ?? NO_DATABASE) : undefined;
    this.store = new MemoryProjectionStore(this.tx);
    for (const [name, events] of definition.events) {
      const decoder = new EntryDecoder({}, events);
      const decode = (fields: readonly string[]) => decoder.decode(fields);
      const open = (all: readonly (readonly string[])[]) => env.personal.open(all, decoder);
      this.streams.set(name, { name, topic: topicFrom(name, {}), partition: 0, decode, open });
    }
    this.target = {
      store: this.store,
      version: definition.version,
      indexes: definition.indexes,
      // Only a read with `after` calls this. Deliver now, or that read would wait for a delivery that never comes.
      streamOf: async (topic) => {
        await this.readThrough(entries.length);
        return this.streams.get(topic)?.name;
      },
    };
  }

  /** Applies whole appends until `count` entries are read. On `APPLY_FAILED` it stays before the failed append. */
  readThrough(count: number): Promise<void> {
    const read = async () => {
      while (this.position < count) {
        const size = readEnvelope(this.entries[this.position]!.fields, {}).append?.[1] ?? 1;
        await this.apply(this.entries.slice(this.position, this.position + size));
        this.position += size;
      }
    };
    return (this.turn = this.turn.then(read, read));
  }

  private async apply(append: readonly Recorded[]): Promise<void> {
    const { topic } = append[0]!.receipt;
    const stream = this.streams.get(topic);
    if (!stream) return;
    const generation = await (this.opened ??= this.open());
    const { position, passed } = cursorOf(generation.checkpoint, topic);
    const events = append.map(({ receipt: { id }, fields }, place) => {
      const span = { id, after: append[place - 1]?.receipt.id ?? position, passed: passed + place + 1 };
      return { stream, ...span, fields, decoded: stream.decode(fields), joined: place > 0 };
    });
    await generation.apply(events, { leading: true });
  }

  private async open(): Promise<OpenGeneration> {
    const { definition, store, env } = this;
    const { number } = await updateCatalog(store, (catalog) =>
      addGeneration(catalog, { ...shapeOf(definition), role: 'active' }),
    );
    await definition.tables?.setup(number, this.tx);
    await definition.activate?.(this.tx, number);
    await store.create(number, JSON.stringify(EMPTY_CHECKPOINT));
    return (await OpenGeneration.open({ definition, store, logger: env.logger, clock: systemClock }, number))!;
  }
}
