import type { z } from 'zod';
import { StreamBusError } from '../../errors.js';
import type { EventReceipt } from '../../log/token.js';
import { parseOptions } from '../../options.js';
import { describeFailure } from '../../reporting/failure.js';
import { type Clock, sleep } from '../../time/clock.js';
import { findGeneration, newestReadable, parseCatalog } from '../catalog.js';
import { cursorOf, isSettled, isSkipped, readCheckpoint } from '../checkpoint.js';
import { documentId, parseDocument } from '../document.js';
import type { ProjectionStore } from '../store.js';
import type { Index } from './indexes.js';
import { countRead, listRead, queryRead, type ReadGeneration, type StoreRead, type ViewPage } from './reads.js';
import {
  type AwaitedEvent,
  countSchema,
  listSchema,
  querySchema,
  readSchema,
  type ViewCountOptions,
  type ViewListOptions,
  type ViewQueryOptions,
  type ViewReadOptions,
} from './view-options.js';

const MAX_POLL_MS = 50;

export interface ViewTarget {
  store: ProjectionStore;
  /** Undefined in a process without the class, which reads the newest version. */
  version: number | undefined;
  indexes?: readonly Index[];
  /** Undefined if the projection does not read that topic. */
  streamOf(topic: string, partition: number): Promise<string | undefined>;
  /** Fails with `INVALID_RANGE` unless the place's stream exists and, with `isAwaited`, has reached the place. */
  assertKnown?(place: EventReceipt, isAwaited: boolean): Promise<void>;
  /** For an empty store: whether the projection has run before, and so is about to be refilled. */
  wasLost?: (() => Promise<boolean>) | undefined;
  /** Runs around each read. */
  reading?<Result>(read: () => Promise<Result>): Promise<Result>;
}

type Query<Found> = (generation: ReadGeneration) => StoreRead<Found>;

/** What one read waits for. */
interface Wait {
  after: readonly AwaitedEvent[];
  /** The places of its token that have yet to be checked. */
  unchecked: AwaitedEvent[];
  timeout: number;
  deadline: number;
}

/**
 * Reads a projection's documents, from the generation that is active at that moment. A read fails with `TIMEOUT` if the
 * projection is not ready within `timeout`, with `NOT_FOUND` for an unknown projection, with `INVALID_RANGE` for a bad
 * token, and with `INVALID_CONFIG` for bad options.
 */
export class View<Document = unknown> {
  private known: ReturnType<typeof choose>;
  private resolved: ViewTarget | undefined;

  /** @internal */
  constructor(
    private readonly name: string,
    private readonly target: () => Promise<ViewTarget>,
    private readonly clock: Clock,
  ) {}

  /** The document, or undefined if there is none. */
  async get<Value = Document>(id: string | number, options: ViewReadOptions = {}): Promise<Value | undefined> {
    const text = documentId(id);
    const wait = parseOptions(readSchema, options, 'view.get');
    return parseDocument<Value>(
      await this.read(
        wait,
        ({ number }) =>
          (store) =>
            store.get(number, text),
      ),
    );
  }

  /** One page of documents, in the byte order of their IDs. A page of large documents may be shorter than `limit`. */
  async list<Value = Document>(options: ViewListOptions = {}): Promise<ViewPage<Value>> {
    const given = parseOptions(listSchema, options, 'view.list');
    return (await this.read(given, (generation) => listRead(generation, given.prefix, given))) as ViewPage<Value>;
  }

  /**
   * One page of the matching documents, found through one of the projection's `indexes`. Fails with `INVALID_CONFIG` if
   * no index can answer the query, and with `INVALID_RANGE` for a cursor from another query.
   */
  async query<Value = Document>(options: ViewQueryOptions<NoInfer<Value>> = {}): Promise<ViewPage<Value>> {
    const given = parseOptions(querySchema, options, 'view.query');
    return (await this.read(given, (generation) => queryRead(this.name, generation, given))) as ViewPage<Value>;
  }

  /** How many documents match. Fails as `query` does. */
  async count<Value = Document>(options: ViewCountOptions<NoInfer<Value>> = {}): Promise<number> {
    const given = parseOptions(countSchema, options, 'view.count');
    return this.read(given, (generation) => countRead(this.name, generation, given));
  }

  /** The generation to read, for naming the projection's own tables. Ask before each query: a rebuild changes it. */
  async generation(options: ViewReadOptions = {}): Promise<number> {
    const wait = parseOptions(readSchema, options, 'view.generation');
    return this.read(wait, ({ number }) => async (store) => ({ catalog: await store.catalog(), found: number }));
  }

  private async read<Found>({ after = [], timeout }: z.output<typeof readSchema>, query: Query<Found>): Promise<Found> {
    const unchecked = after.filter(({ isFromToken }: AwaitedEvent) => isFromToken);
    const wait = { after, unchecked, timeout, deadline: this.clock.now() + timeout };
    const target = (this.resolved ??= await this.target());
    const poll = () => this.poll(target, wait, query);
    return target.reading?.(poll) ?? poll();
  }

  private async poll<Found>(target: ViewTarget, wait: Wait, query: Query<Found>): Promise<Found> {
    const { timeout, deadline } = wait;
    for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs * 2, MAX_POLL_MS)) {
      const outcome = await this.tryToRead(target, wait, query).catch((cause: unknown) => {
        // Any other error comes from the database driver. Drivers differ, so all such errors are retried.
        if (cause instanceof StreamBusError) throw cause;
        return { obstacle: `cannot be read from its store (${describeFailure(cause).message})`, cause };
      });
      if ('found' in outcome) return outcome.found;
      this.known = undefined;
      if (this.clock.now() >= deadline) {
        throw new StreamBusError(
          'TIMEOUT',
          `Projection "${this.name}" ${outcome.obstacle} after ${timeout} ms. "streambus status" shows whether it lags, is stalled or has no writer.`,
          { cause: outcome.cause },
        );
      }
      await sleep(this.clock, Math.min(pauseMs, deadline - this.clock.now()));
    }
  }

  private async tryToRead<Found>(
    target: ViewTarget,
    { after, unchecked }: Wait,
    query: Query<Found>,
  ): Promise<{ found: Found } | { obstacle: string; cause?: unknown }> {
    for (;;) {
      const known = (this.known ??= choose(target, await target.store.catalog()));
      if (!known || (known.catalog === undefined && (await target.wasLost?.())))
        return { obstacle: `is still filling version ${target.version ?? 'one'}` };
      const read = query(known.generation);
      const missing = await missingOf(target, known.generation.number, after);
      await Promise.all(unchecked.splice(0).map(async (place) => target.assertKnown?.(place, missing.has(place))));
      const [first] = missing.values();
      if (first) return { obstacle: `has not applied ${first}` };
      const { catalog, found } = await read(target.store);
      if (catalog === known.catalog) return { found };
      this.known = choose(target, catalog);
    }
  }
}

function choose(
  { version, indexes }: ViewTarget,
  json: string | undefined,
): { catalog: string | undefined; generation: ReadGeneration } | undefined {
  const catalog = parseCatalog(json);
  // A projection that has never run is empty, not unready.
  if (catalog.generations.length === 0) return { catalog: json, generation: { number: catalog.count + 1, indexes } };
  const generation = version === undefined ? newestReadable(catalog) : findGeneration(catalog, version, 'active');
  return generation?.readable ? { catalog: json, generation } : undefined;
}

/** The events that the generation has yet to apply, with their names. */
async function missingOf(target: ViewTarget, generation: number, places: readonly AwaitedEvent[]) {
  const missing = new Map<EventReceipt, string>();
  const checkpoint = places.length > 0 && (await readCheckpoint(target.store, generation));
  for (const place of places) {
    const stream = await target.streamOf(place.topic, place.partition);
    if (stream === undefined) continue;
    const cursor = checkpoint && cursorOf(checkpoint, stream);
    // A token may be just a live feed's position, so an event that an operator skipped must not block the read.
    const isDone = cursor && (isSettled(cursor, place.id) || (place.isFromToken && isSkipped(cursor, place.id)));
    if (!isDone) missing.set(place, `${stream}/${place.id}`);
  }
  return missing;
}
