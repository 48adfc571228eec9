import { z } from 'zod';
import { type Clock, sleep } from '../time/clock.js';
import { StreamBusError } from '../errors.js';
import { type Duration, parseOptions, timerDuration } from '../options.js';
import type { Receipt } from '../publishing/receipt.js';
import { describeFailure } from '../reporting/failure.js';
import { parseId } from '../log/stream-id.js';
import { findGeneration, newestReadable, parseCatalog } from './catalog.js';
import { cursorOf, isSettled, readCheckpoint } from './checkpoint.js';
import { documentId, parseDocument } from './document.js';
import type { ProjectionStore, Read } from './store.js';

const MAX_POLL_MS = 50;

type EventReceipt = Pick<Receipt, 'id' | 'topic' | 'partition'>;

/** What every read of a view takes. */
export interface ViewReadOptions {
  /** Waits until these events are applied. Receipts of topics that the projection does not read are ignored. */
  after?: EventReceipt | readonly EventReceipt[];
  /** How long to wait for `after`, for a new version to be filled, and for a database that fails. Default `'5s'`. */
  timeout?: Duration;
}

/** The options of `View.list`. */
export interface ViewListOptions extends ViewReadOptions {
  /** Only IDs that begin with this text. */
  prefix?: string;
  /** The cursor of the page before. */
  cursor?: string | null;
  /** Default 100, at most 1,000. */
  limit?: number;
}

/** Documents in the order of their IDs' bytes. `cursor` is undefined on the last page. */
export interface ViewPage<Value> {
  items: { id: string; value: Value }[];
  /** Pass it to `list` for the next page. */
  cursor: string | undefined;
}

export interface ViewTarget {
  store: ProjectionStore;
  /** Undefined in a process without the class, which reads the newest version. */
  version: number | undefined;
  /** Undefined if the projection does not read that topic. */
  streamOf(topic: string, partition: number): Promise<string | undefined>;
  /** Whether a projection of which the store knows nothing has run before, and so is about to be filled again. */
  wasLost?: (() => Promise<boolean>) | undefined;
  /** Runs around each read. */
  reading?<Result>(read: () => Promise<Result>): Promise<Result>;
}

type Query<Found> = (store: ProjectionStore, generation: number) => Promise<Read<Found>>;

const receipt = z.looseObject({
  id: z.string().refine((id) => parseId(id) === id, { error: 'expected a stream ID' }),
  topic: z.string(),
  partition: z.int().min(0).default(0),
});
const readSchema = z.strictObject({
  after: z.preprocess((after) => [after ?? []].flat(), z.array(receipt)).optional(),
  timeout: timerDuration.default(5_000),
});
const listSchema = readSchema.extend({
  prefix: z.string().default('').transform(documentId),
  cursor: z
    .string()
    .regex(/^c[\w-]*$/, { error: 'expected the cursor of an earlier page' })
    .nullish(),
  limit: z.int().min(1).max(1_000).default(100),
});

/**
 * Reads a projection's documents, from the generation that is active at that moment. A read fails with `TIMEOUT` if what
 * it waits for does not come, with `NOT_FOUND` for an unknown projection, and with `INVALID_CONFIG` for bad options.
 */
export class View<Document = unknown> {
  private known: { catalog: string | undefined; generation: number } | undefined;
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
    return parseDocument<Value>(await this.read(wait, (store, generation) => store.get(generation, text)));
  }

  /** One page of documents. A page of large ones may be shorter than `limit`. */
  async list<Value = Document>(options: ViewListOptions = {}): Promise<ViewPage<Value>> {
    const { prefix, cursor, limit, ...wait } = parseOptions(listSchema, options, 'view.list');
    const after = cursor ? Buffer.from(cursor.slice(1), 'base64url').toString() : undefined;
    const page = await this.read(wait, (store, generation) => store.list(generation, { prefix, after, limit }));
    const items = page.documents.map(([id, json]) => ({ id, value: parseDocument<Value>(json)! }));
    return { items, cursor: page.more ? `c${Buffer.from(items.at(-1)!.id).toString('base64url')}` : undefined };
  }

  /** The generation to read, for naming the projection's own tables. Ask before each query: a rebuild changes it. */
  async generation(options: ViewReadOptions = {}): Promise<number> {
    const wait = parseOptions(readSchema, options, 'view.generation');
    return this.read(wait, async (store, found) => ({ catalog: await store.catalog(), found }));
  }

  private async read<Found>({ after = [], timeout }: z.output<typeof readSchema>, query: Query<Found>): Promise<Found> {
    const deadline = this.clock.now() + timeout;
    const target = (this.resolved ??= await this.target());
    const poll = () => this.poll(target, { after, timeout, deadline }, query);
    return target.reading?.(poll) ?? poll();
  }

  private async poll<Found>(
    target: ViewTarget,
    { after, timeout, deadline }: { after: readonly EventReceipt[]; timeout: number; deadline: number },
    query: Query<Found>,
  ): Promise<Found> {
    for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs * 2, MAX_POLL_MS)) {
      const outcome = await this.tryToRead(target, after, query).catch((cause: unknown) => {
        // A database's own error. Each driver has its kinds, so none is taken for final.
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
    after: readonly EventReceipt[],
    query: Query<Found>,
  ): Promise<{ found: Found } | { obstacle: string; cause?: unknown }> {
    for (;;) {
      const known = (this.known ??= choose(target, await target.store.catalog()));
      if (!known || (known.catalog === undefined && (await target.wasLost?.())))
        return { obstacle: `is still filling version ${target.version ?? 'one'}` };
      const missing = await firstMissing(target, known.generation, after);
      if (missing) return { obstacle: `has not applied ${missing}` };
      const { catalog, found } = await query(target.store, known.generation);
      if (catalog === known.catalog) return { found };
      this.known = choose(target, catalog);
    }
  }
}

function choose({ version }: ViewTarget, json: string | undefined) {
  const catalog = parseCatalog(json);
  // A projection that has never run is empty, not unready.
  if (catalog.generations.length === 0) return { catalog: json, generation: catalog.count + 1 };
  const generation = version === undefined ? newestReadable(catalog) : findGeneration(catalog, version, 'active');
  return generation?.readable ? { catalog: json, generation: generation.number } : undefined;
}

async function firstMissing(target: ViewTarget, generation: number, receipts: readonly EventReceipt[]) {
  if (receipts.length === 0) return undefined;
  const checkpoint = await readCheckpoint(target.store, generation);
  for (const { id, topic, partition } of receipts) {
    const stream = await target.streamOf(topic, partition);
    if (stream !== undefined && !(checkpoint && isSettled(cursorOf(checkpoint, stream), id))) return `${stream}/${id}`;
  }
  return undefined;
}
