import type { Logger } from 'pino';
import { systemClock } from '../time/clock.js';
import { EntryDecoder } from '../events/decode.js';
import { topicFrom } from '../topic.js';
import { addGeneration, updateCatalog } from './catalog.js';
import { type Checkpoint, cursorOf } from './checkpoint.js';
import { MemoryProjectionStore } from './memory-store.js';
import { OpenGeneration } from './open-generation.js';
import type { ProjectionDefinition } from './projection.js';
import type { ProjectedStream } from './stream-event.js';
import type { ViewTarget } from './view.js';

/** A projection on a memory store that is handed its entries, with no Redis: the same rules, for tests. */
export class OfflineProjection {
  readonly target: ViewTarget;
  private readonly store: MemoryProjectionStore;
  private readonly streams = new Map<string, ProjectedStream>();
  private opened: Promise<OpenGeneration> | undefined;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    readonly definition: ProjectionDefinition,
    private readonly logger: Logger,
    /** For the projection's own tables. */
    private readonly tx?: unknown,
  ) {
    this.store = new MemoryProjectionStore(tx);
    for (const [topic, events] of definition.events) {
      const decoder = new EntryDecoder({}, events);
      this.streams.set(topic, {
        name: topic,
        topic: topicFrom(topic, {}),
        partition: 0,
        decode: (fields) => decoder.decode(fields),
      });
    }
    const streamOf = async (topic: string) => this.streams.get(topic)?.name;
    this.target = { store: this.store, version: definition.version, streamOf };
  }

  /** Applies an entry after all earlier calls, unless its topic is not read. IDs must rise. Fails with `APPLY_FAILED`. */
  apply(topic: string, id: string, fields: readonly string[]): Promise<void> {
    const stream = this.streams.get(topic);
    const applied = this.queue.then(async () => {
      if (!stream) return;
      const generation = await (this.opened ??= this.open());
      const { position, passed } = cursorOf(generation.checkpoint, topic);
      const event = { stream, id, after: position, passed: passed + 1, fields, decoded: stream.decode(fields) };
      await generation.apply([event], { leading: true });
    });
    // The caller hears of a failure; the next entry only waits for it.
    this.queue = applied.catch(() => {});
    return applied;
  }

  private async open(): Promise<OpenGeneration> {
    const { definition, store, logger } = this;
    const { number } = await updateCatalog(store, (catalog) =>
      addGeneration(catalog, { version: definition.version, types: [...definition.appliers.keys()], role: 'active' }),
    );
    await definition.tables?.setup(number, this.tx);
    await store.create(number, JSON.stringify({ streams: {}, invalid: 0 } satisfies Checkpoint));
    return (await OpenGeneration.open({ definition, store, logger, clock: systemClock }, number))!;
  }
}
