import { randomUUID } from 'node:crypto';
import type { Clock } from '../time/clock.js';
import type { Checkpoint } from './checkpoint.js';
import { readDocuments } from './document.js';
import { DocumentCache } from './document-cache.js';
import { type ApplyMode, Draft } from './draft.js';
import type { ProjectionDefinition } from './projection.js';
import type { Commit, StoreReader } from './store.js';
import { type StreamEvent, withPersonalData } from './stream-event.js';
import { IndexChanges } from './views/indexes.js';
import type { ProjectionEnv } from './projection-env.js';

const MAX_DRY_RUN_IDS = 500_000;

type GenerationParts = Pick<ProjectionEnv, 'definition' | 'store' | 'clock' | 'logger'>;
type Changes = Partial<Pick<Commit, 'documents' | 'seen'> & { checkpoint: Checkpoint }>;

/** Another writer has opened the generation, or its store has lost a commit. Nothing was written. */
export class Fenced extends Error {
  constructor(generation: number) {
    super(`Generation ${generation} has changed under this writer, which reads its checkpoint again.`);
  }
}

/**
 * Writes one generation, a call at a time. The fence changes with every commit, so one succeeds only on exactly the state
 * that this writer knows. After any error but an `ApplyFailure`, open the generation again.
 */
export class OpenGeneration {
  readonly definition: ProjectionDefinition;
  readonly clock: Clock;

  private constructor(
    private readonly parts: GenerationParts,
    readonly generation: number,
    private fence: string,
    public checkpoint: Checkpoint,
    readonly cache: DocumentCache,
  ) {
    this.definition = parts.definition;
    this.clock = parts.clock;
  }

  /** Undefined if the store has no such generation. */
  static async open(parts: GenerationParts, generation: number): Promise<OpenGeneration | undefined> {
    const fence = randomUUID();
    const stored = await parts.store.setFence(generation, fence);
    if (!stored) return undefined;
    const checkpoint = JSON.parse(stored.checkpoint) as Checkpoint;
    return new OpenGeneration(parts, generation, fence, checkpoint, new DocumentCache(stored.empty));
  }

  /**
   * Applies and commits one or more of the first appends, and returns how many events they have. It stops before an
   * append in which an event fails, and throws an `ApplyFailure` if that is the first append.
   */
  async apply(events: readonly StreamEvent[], mode: ApplyMode): Promise<{ count: number; applied: number }> {
    this.cache.shrink();
    const opened = await withPersonalData(events);
    let draft: Draft | undefined;
    try {
      await this.commit(async (reader) => {
        draft = new Draft(this, opened, mode, reader);
        await draft.run();
        if (mode.dryRun) return {};
        return { checkpoint: draft.checkpoint(), documents: draft.view.writes, seen: draft.seen };
      });
    } catch (error) {
      if (!draft?.failure) throw error;
      // An @Apply may have changed its event, so a second run gets a fresh one.
      for (const event of events) event.decoded = event.stream.decode(event.fields);
      if (draft.count === 0) throw draft.failure;
      // The failed event's writes cannot be separated from the rest, so run the earlier events again without it.
      return this.apply(events.slice(0, draft.count), mode);
    }
    if (mode.dryRun) remember(mode.dryRun, draft!.seen.keys());
    else for (const event of draft!.invalid) this.logInvalid(event);
    return draft!;
  }

  /** Commits a checkpoint alone. */
  save(checkpoint: Checkpoint): Promise<void> {
    return this.commit(async () => ({ checkpoint }));
  }

  /** Commits what `build` gives. Without a checkpoint, the present one stays. */
  async commit(build: (reader: StoreReader) => Promise<Changes>): Promise<void> {
    const nextFence = randomUUID();
    let built!: Changes & { checkpoint: Checkpoint };
    const outcome = await this.parts.store.commit(this.generation, async (reader) => {
      built = { checkpoint: this.checkpoint, ...(await build(reader)) };
      const { documents = new Map(), seen = new Map() } = built;
      const indexed = this.definition.indexes.length > 0 ? await this.indexChanges(documents, reader) : undefined;
      return { fence: this.fence, nextFence, checkpoint: JSON.stringify(built.checkpoint), documents, seen, indexed };
    });
    if (outcome === 'fenced') throw new Fenced(this.generation);
    this.fence = nextFence;
    this.checkpoint = built.checkpoint;
    for (const [id, json] of built.documents ?? []) this.cache.put(id, json);
  }

  /** The fence guarantees that the old documents are current. They are read in batches, since they may be large. */
  private async indexChanges(documents: Commit['documents'], reader: StoreReader): Promise<IndexChanges> {
    const { cache, definition } = this;
    const changes = new IndexChanges(definition.indexes);
    const unknown: string[] = [];
    for (const [id, json] of documents) {
      if (cache.knows(id)) changes.note(id, cache.get(id), json);
      else unknown.push(id);
    }
    for await (const [id, before] of readDocuments(reader, unknown)) changes.note(id, before, documents.get(id));
    return changes;
  }

  private logInvalid({ stream, id, decoded }: StreamEvent): void {
    const error = decoded.kind === 'invalid' ? decoded.error.message : undefined;
    this.parts.logger.error({ stream: stream.name, id, error }, 'Passed over an entry that is no valid event');
  }
}

function remember(counted: Set<string>, businessIds: Iterable<string>): void {
  if (counted.size > MAX_DRY_RUN_IDS) counted.clear();
  for (const businessId of businessIds) counted.add(businessId);
}
