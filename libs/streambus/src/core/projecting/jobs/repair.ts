import { isDeepStrictEqual } from 'node:util';
import { configError, quote, StreamBusError } from '../../errors.js';
import { unbrokenHistory } from '../../event-store/history.js';
import { appendOf } from '../../log/appends.js';
import { contains } from '../../log/intervals.js';
import { STREAM_START } from '../../log/start.js';
import { compareIds, previousId } from '../../log/stream-id.js';
import { type Checkpoint, cursorOf } from '../checkpoint.js';
import { DocumentCache } from '../document-cache.js';
import { isOfKey, parseDocument } from '../document.js';
import { Draft } from '../draft.js';
import { Feed } from '../feed.js';
import type { OpenGeneration } from '../open-generation.js';
import type { StoreReader } from '../store.js';
import { type ProjectedStream, type StreamEvent, throughAppend, withPersonalData } from '../stream-event.js';
import type { JobRun } from './job-run.js';
import type { RepairResult } from './job.js';

type Documents = Map<string, string | undefined>;

const MAX_SHOWN_CHARACTERS = 1024 * 1024;
const LIST_LIMIT = 1_000;

/** Folds one key's events again, between two live commits, and swaps its documents in one. */
export class Repair {
  constructor(
    private readonly run: JobRun,
    private readonly request: { key: string; dryRun: boolean },
  ) {}

  async perform(): Promise<void> {
    const { env, follower, job } = this.run;
    const { name, perKey, tables } = env.definition;
    const refuse = (fault: string) =>
      configError('not-available', `Projection "${name}" ${fault}. Rebuild it instead.`);
    if (!perKey) throw refuse('does not declare "perKey: true", so a document may depend on any key');
    await follower.withActive(async (opened) => {
      if (tables || opened.checkpoint.usedTx)
        throw refuse("has tables of its own, in which the bus cannot find a key's rows");
      const events = await this.appliedEvents(opened.checkpoint);
      const before = await this.documents(opened.generation);
      await opened.commit(async (reader) => {
        const { documents: after, seen } = await this.fold(opened, events, reader);
        const ids = [...new Set([...before.keys(), ...after.keys()])].toSorted();
        const changed = new Set(ids.filter((id) => !isSame(before.get(id), after.get(id))));
        this.run.check();
        job.repaired = { changed: changed.size };
        if (!this.request.dryRun) return { documents: new Map(Array.from(changed, (id) => [id, after.get(id)])), seen };
        job.repaired.documents = shownOf(
          [...changed, ...ids.filter((id) => !changed.has(id) && before.has(id))],
          before,
          after,
        );
        return {};
      });
    });
  }

  /** Those that the generation has passed and not skipped, in the order of their IDs. */
  private async appliedEvents(checkpoint: Checkpoint): Promise<StreamEvent[]> {
    const { env } = this.run;
    const { key } = this.request;
    const events: StreamEvent[] = [];
    for (const topic of env.definition.events.keys()) {
      const streams = (await env.streams()).filter((stream) => stream.topic.name === topic);
      const first = await env.log.keyPage(topic, key, { from: 1 });
      const stream = streams[first.partition]!;
      if (first.trimmed) {
        throw new StreamBusError(
          'HISTORY_TRIMMED',
          `Retention has removed events from topic "${topic}", so the history of ${quote(key)} may be incomplete. Nothing was changed.`,
        );
      }
      // The index lacks what other programs wrote, so only reading all of it finds those.
      if (first.unindexed > 0 || first.foreign || checkpoint.foreign) await this.search(streams, events);
      else {
        for await (const entries of unbrokenHistory(env.log, { topic, key, from: 1 }, first))
          for (const { id, fields } of entries)
            events.push({ stream, id, after: id, passed: 0, fields, decoded: stream.decode(fields) });
      }
    }
    const applied = events.filter(({ stream, id }) => contains(cursorOf(checkpoint, stream.name).covered, id));
    return this.withAppends(applied.sort((a, b) => compareIds(a.id, b.id)));
  }

  /** Each with the rest of its append, on which it depends whether the event counts. */
  private async withAppends(events: readonly StreamEvent[]): Promise<StreamEvent[]> {
    const all: StreamEvent[] = [];
    const read = new Set<string>();
    for (const event of events) {
      const { stream } = event;
      const [first, to] = appendOf(event) ?? [];
      if (first === undefined) all.push({ ...event, joined: false });
      if (first === undefined || read.has(`${stream.name}/${first}`)) continue;
      read.add(`${stream.name}/${first}`);
      this.run.check();
      all.push(
        ...(await new Feed(this.run.env.log, [
          { stream, place: { position: previousId(first), passed: 0 }, to },
        ]).peek()),
      );
    }
    return all;
  }

  private async search(streams: ProjectedStream[], found: StreamEvent[]): Promise<void> {
    const feed = new Feed(
      this.run.env.log,
      streams.map((stream) => ({ stream, place: STREAM_START })),
    );
    for (let events = await feed.peek(); events.length > 0; events = await feed.peek()) {
      this.run.check();
      found.push(...events.filter(({ decoded }) => decoded.key === this.request.key));
      feed.consume(events.length);
    }
  }

  /** The key's documents as they are. */
  private async documents(generation: number): Promise<Documents> {
    const { store } = this.run.env;
    const { key } = this.request;
    const own = (await store.get(generation, key)).found;
    const documents: Documents = new Map(own === undefined ? [] : [[key, own]]);
    for (let after: string | undefined, more = true; more;) {
      const { found } = await store.list(generation, { prefix: `${key}:`, after, limit: LIST_LIMIT });
      const foreign = await Promise.all(found.documents.map(([id]) => this.isOfLongerKey(id)));
      for (const [id, json] of found.documents.filter((_, place) => !foreign[place])) documents.set(id, json);
      [after, more] = [found.documents.at(-1)?.[0], found.more];
    }
    return documents;
  }

  /** The document `a:b:c` is not `a`'s if there are events with the key `a:b`. */
  private async isOfLongerKey(id: string): Promise<boolean> {
    const { log, definition } = this.run.env;
    for (const { index } of `${id}:`.matchAll(/:/g)) {
      if (index <= this.request.key.length) continue;
      for (const topic of definition.events.keys())
        if ((await log.keyPage(topic, id.slice(0, index), { limit: 1 })).version > 0) return true;
    }
    return false;
  }

  private async fold(opened: OpenGeneration, events: readonly StreamEvent[], store: StoreReader) {
    const { definition, generation, checkpoint, clock } = opened;
    const documents: Documents = new Map();
    const seen = new Map<string, string>();
    const own = new Set(events.map(({ id }) => id));
    const reader: StoreReader = {
      tx: undefined,
      documents: async (ids) =>
        (await store.documents(ids)).map((json, place) =>
          isOfKey(ids[place]!, this.request.key) ? documents.get(ids[place]!) : json,
        ),
      // Only another key's event can have come before these.
      seen: async (fields) =>
        (await store.seen(fields)).map((id, place) => seen.get(fields[place]!) ?? (own.has(id!) ? undefined : id)),
    };
    const { key } = this.request;
    let [applied, ofKey] = [0, 0];
    for (let read = 0; read < events.length;) {
      const cache = new DocumentCache(false);
      const next = await withPersonalData(events.slice(read, throughAppend(events, read + LIST_LIMIT)));
      const draft = new Draft(
        { definition, generation, checkpoint, clock, cache },
        next,
        { leading: false, force: true, key },
        reader,
      );
      await draft.run();
      for (const [id, json] of draft.view.writes) documents.set(id, json);
      for (const [field, id] of draft.seen) seen.set(field, id);
      read += draft.count;
      ofKey += next.slice(0, draft.count).filter(({ decoded }) => decoded.key === key).length;
      this.run.count({ read: ofKey, applied: (applied += draft.applied) });
    }
    return { documents, seen };
  }
}

// A store may give a document's properties back in another order.
function isSame(before: string | undefined, after: string | undefined): boolean {
  return isDeepStrictEqual(parseDocument(before), parseDocument(after));
}

function shownOf(ids: readonly string[], before: Documents, after: Documents): RepairResult['documents'] {
  let size = 0;
  return ids
    .filter(
      (id) =>
        size < MAX_SHOWN_CHARACTERS &&
        (size += id.length + (before.get(id)?.length ?? 0) + (after.get(id)?.length ?? 0)),
    )
    .map((id) => ({ id, before: parseDocument(before.get(id)), after: parseDocument(after.get(id)) }));
}
