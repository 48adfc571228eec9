import { isDeepStrictEqual } from 'node:util';
import { configError, quote, type StreamBusError } from '../../errors.js';
import { compareIds, timeOfId } from '../../log/stream-id.js';
import { DocumentCache } from '../document-cache.js';
import { isOfKey, parseDocument } from '../document.js';
import { Draft } from '../draft.js';
import type { OpenGeneration } from '../open-generation.js';
import type { StoreReader } from '../store.js';
import { type StreamEvent, withPersonalData } from '../stream-event.js';
import type { JobRun } from './job-run.js';
import type { RepairResult } from './job.js';
import { keyEvents } from './key-events.js';

const MAX_SHOWN_CHARACTERS = 1024 * 1024;
const LIST_LIMIT = 1_000;
/** A key's documents are swapped in one commit, so both the old and the new ones must fit in memory. */
const MAX_DOCUMENTS = 50_000;
const MAX_CHARACTERS = 16 * 1024 * 1024;

/** One key's documents, within the limits of a repair. */
class Documents {
  readonly byId = new Map<string, string>();
  private characters = 0;

  constructor(private readonly tooLarge: () => StreamBusError) {}

  set(id: string, json: string | undefined): void {
    this.characters += (json?.length ?? 0) - (this.byId.get(id)?.length ?? 0);
    if (json === undefined) this.byId.delete(id);
    else this.byId.set(id, json);
    if (this.byId.size > MAX_DOCUMENTS || this.characters > MAX_CHARACTERS) throw this.tooLarge();
  }
}

/** Applies one key's events again, page by page while live commits wait, and swaps its documents in one commit. */
export class Repair {
  private readonly before: Documents;
  private readonly after: Documents;
  /** The entry that this repair counted for each business ID, where the store has recorded another or none. */
  private readonly seen = new Map<string, string>();
  private readonly counts = { read: 0, applied: 0 };

  constructor(
    private readonly run: JobRun,
    private readonly request: { key: string; dryRun: boolean },
  ) {
    const tooLarge = () =>
      this.refusal(`has over 50,000 documents or 16 MiB for ${quote(request.key)}, which is too much for one commit`);
    [this.before, this.after] = [new Documents(tooLarge), new Documents(tooLarge)];
  }

  async perform(): Promise<void> {
    const { env, follower, job } = this.run;
    const { perKey, tables } = env.definition;
    if (!perKey) throw this.refusal('does not declare "perKey: true", so a document may depend on any key');
    await follower.withActive(async (opened) => {
      if (tables || opened.checkpoint.usedTx)
        throw this.refusal("has tables of its own, in which the bus cannot find a key's rows");
      await this.readDocuments(opened.generation);
      for await (const page of keyEvents(this.run, this.request.key, opened.checkpoint))
        await opened.commit((reader) => this.fold(opened, page, reader).then(() => ({})));

      const [before, after] = [this.before.byId, this.after.byId];
      const ids = [...new Set([...before.keys(), ...after.keys()])].toSorted();
      const changed = new Set(ids.filter((id) => !isSame(before.get(id), after.get(id))));
      this.run.check();
      job.repaired = { changed: changed.size };
      if (this.request.dryRun)
        job.repaired.documents = shownOf([...changed, ...ids.filter((id) => !changed.has(id))], before, after);
      else
        await opened.commit(async () => ({
          documents: new Map(Array.from(changed, (id) => [id, after.get(id)])),
          seen: this.seen,
        }));
    });
  }

  private refusal(fault: string): StreamBusError {
    return configError('not-available', `Projection "${this.run.env.name}" ${fault}. Rebuild it instead.`);
  }

  private async readDocuments(generation: number): Promise<void> {
    const { store } = this.run.env;
    const { key } = this.request;
    this.before.set(key, (await store.get(generation, key)).found);
    for (let after: string | undefined, more = true; more;) {
      const { found } = await store.list(generation, { prefix: `${key}:`, after, limit: LIST_LIMIT });
      const foreign = await Promise.all(found.documents.map(([id]) => this.isOfLongerKey(id)));
      for (const [id, json] of found.documents.filter((_, place) => !foreign[place])) this.before.set(id, json);
      [after, more] = [found.documents.at(-1)?.[0], found.more];
    }
  }

  /** The document `a:b:c` is not `a`'s if there are events with the key `a:b`. */
  private async isOfLongerKey(id: string): Promise<boolean> {
    const { histories, definition } = this.run.env;
    for (const { index } of `${id}:`.matchAll(/:/g)) {
      if (index <= this.request.key.length) continue;
      for (const topic of definition.events.keys())
        if ((await histories.keyPage(topic, id.slice(0, index), { limit: 1 })).version > 0) return true;
    }
    return false;
  }

  private async fold(opened: OpenGeneration, page: readonly StreamEvent[], store: StoreReader): Promise<void> {
    const { definition, generation, checkpoint, clock } = opened;
    const { key } = this.request;
    for (let read = 0; read < page.length;) {
      const events = await withPersonalData(page.slice(read));
      const { reader, stored } = this.readerFor(events, store);
      const target = { definition, generation, checkpoint, clock, cache: new DocumentCache(false) };
      const draft = new Draft(target, events, { leading: false, force: true, key }, reader);
      await draft.run();
      for (const [id, json] of draft.view.writes) this.after.set(id, json);
      for (const [field, id] of draft.seen) {
        this.seen.delete(field);
        if (stored.get(field) !== id) this.seen.set(field, id);
      }
      read += draft.count;
      this.counts.read += events.slice(0, draft.count).filter(({ decoded }) => decoded.key === key).length;
      this.counts.applied += draft.applied;
      this.run.count(this.counts);
    }
    for (const [field, id] of this.seen) {
      if (timeOfId(page.at(-1)!.id) - timeOfId(id) < definition.dedup) break;
      this.seen.delete(field);
    }
  }

  /** The generation as it would be before these events. `stored` gets the business IDs that are looked up. */
  private readerFor(events: readonly StreamEvent[], store: StoreReader) {
    const own = new Set(events.map(({ id }) => id));
    const stored = new Map<string, string | undefined>();
    // With a finite `dedup`, the store has only the latest entry that counted; an earlier one may have counted too.
    const forgets = this.run.env.definition.dedup !== Infinity;
    const isLater = (id: string) => own.has(id) || (forgets && compareIds(id, events.at(-1)!.id) > 0);
    const reader: StoreReader = {
      tx: undefined,
      documents: async (ids) =>
        (await store.documents(ids)).map((json, place) =>
          isOfKey(ids[place]!, this.request.key) ? this.after.byId.get(ids[place]!) : json,
        ),
      seen: async (fields) =>
        (await store.seen(fields)).map((id, place) => {
          stored.set(fields[place]!, id);
          return this.seen.get(fields[place]!) ?? (id === undefined || isLater(id) ? undefined : id);
        }),
    };
    return { reader, stored };
  }
}

// A store may give a document's properties back in another order.
function isSame(before: string | undefined, after: string | undefined): boolean {
  return isDeepStrictEqual(parseDocument(before), parseDocument(after));
}

function shownOf(
  ids: readonly string[],
  before: ReadonlyMap<string, string>,
  after: ReadonlyMap<string, string>,
): RepairResult['documents'] {
  let size = 0;
  return ids
    .filter(
      (id) =>
        size < MAX_SHOWN_CHARACTERS &&
        (size += id.length + (before.get(id)?.length ?? 0) + (after.get(id)?.length ?? 0)),
    )
    .map((id) => ({ id, before: parseDocument(before.get(id)), after: parseDocument(after.get(id)) }));
}
