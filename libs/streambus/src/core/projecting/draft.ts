import type { Clock } from '../time/clock.js';
import { quote } from '../errors.js';
import { type DecodedEvent, ledgerFieldOf, whyUnknown } from '../events/decode.js';
import { EventFacts } from '../events/event-facts.js';
import { isolated } from '../background/isolation.js';
import { contains, later } from '../log/intervals.js';
import { timeOfId } from '../log/stream-id.js';
import { type Checkpoint, cover, cursorOf, type Span, withCursor } from './checkpoint.js';
import type { ProjectionContext, WritableView } from './context.js';
import type { DocumentCache } from './document-cache.js';
import { isOfKey } from './document.js';
import { DraftView } from './draft-view.js';
import { guessDocuments } from './guess.js';
import { needsTableHooks, type ProjectionDefinition } from './projection.js';
import type { StoreReader } from './store.js';
import { ApplyFailure, startOfAppend, type StreamEvent, throughAppend } from './stream-event.js';

/** Slow methods commit this often, so that readers see progress and a shutdown need not wait. */
const MAX_DRAFT_MS = 200;
const MAX_GUESSES = 64;

export interface ApplyMode {
  /** True for live reading or a rebuild, which continue from the generation's position; false for a replay. */
  leading: boolean;
  /** Covered events are applied again. */
  force?: boolean;
  /** Only this key's events are applied. Other events are included only to decide whether their append counts. */
  key?: string;
  /** The job whose progress the checkpoint records. */
  job?: string;
  /** Events are only counted. This holds the business IDs that earlier drafts have counted. */
  dryRun?: Set<string>;
}

interface DraftTarget {
  definition: ProjectionDefinition;
  generation: number;
  checkpoint: Checkpoint;
  cache: DocumentCache;
  clock: Clock;
}

/** Applies the first events of a list: as many as one commit should hold, and never part of an append. It stores nothing. */
export class Draft {
  readonly view: DraftView;
  /** Entry ID by business ID, of the events applied here. */
  readonly seen = new Map<string, string>();
  readonly invalid: StreamEvent[] = [];
  /** How many events have been processed. After a failure: how many of the first events to retry without the rest. */
  count = 0;
  applied = 0;
  failure: ApplyFailure | undefined;
  private readonly newest = new Map<string, string>();
  /** The number of events up to and including the last one that used `ctx.tx`. */
  private throughLastTx = 0;
  private foreign = false;

  constructor(
    readonly target: DraftTarget,
    private readonly events: readonly StreamEvent[],
    private readonly mode: ApplyMode,
    private readonly reader: StoreReader,
  ) {
    this.view = new DraftView(
      target.cache,
      reader,
      (id) => this.guess(id),
      target.definition.perKey ? (id) => this.assertOwn(id) : undefined,
    );
  }

  async run(): Promise<void> {
    const { events, view, mode } = this;
    const { clock, definition } = this.target;
    const due = events.map((event) => this.isDue(event));
    const businessIds = events.map((event, index) => (due[index] ? businessIdOf(event) : undefined));
    const asked = businessIds.filter((id) => id !== undefined);
    const firstEntries = asked.length > 0 ? await this.firstEntries(asked) : [];
    const deadline = clock.now() + MAX_DRAFT_MS;
    let answered = 0;
    const firsts = businessIds.map((id) => (id === undefined ? undefined : firstEntries[answered++]));
    const isDuplicate = (at: number) =>
      businessIds[at] !== undefined && this.isDuplicate(events[at]!, businessIds[at], firsts[at]);
    try {
      for (let counts = true; this.count < events.length;) {
        const { count: at } = this;
        const [event, businessId] = [events[at]!, businessIds[at]];
        if (!event.joined) counts = this.appendCounts(due, isDuplicate);
        const isChosen = mode.key === undefined || mode.key === event.decoded.key;
        if (due[at] && this.isApplicable(event) && counts && isChosen) {
          const decoded = event.decoded as DecodedEvent;
          if (!mode.dryRun) {
            const apply = definition.appliers.get(decoded.type)!;
            const result = isolated(() => apply(decoded.event, new Context(this, event, decoded)));
            if (result !== undefined) await Promise.resolve(result);
          }
          this.newest.set(event.stream.name, event.id);
          this.foreign ||= decoded.key !== undefined && decoded.version === undefined;
          this.applied++;
        }
        if (counts && businessId !== undefined && !isDuplicate(at)) this.seen.set(businessId, event.id);
        this.count++;
        if (!events[this.count]?.joined && (view.full || clock.now() > deadline)) break;
      }
    } catch (error) {
      if (!view.broken) throw this.fail(this.count, startOfAppend(events, this.count), error);
    } finally {
      view.close();
    }
    await this.verify();
  }

  /** The checkpoint that goes with this draft's writes. */
  checkpoint(): Checkpoint {
    const spans = new Map<string, Span>();
    for (const { stream, after, id, passed } of this.events.slice(0, this.count)) {
      spans.set(stream.name, { after: spans.get(stream.name)?.after ?? after, id, passed });
    }
    let next: Checkpoint = {
      ...this.target.checkpoint,
      ...(this.usedTx && { usedTx: true }),
      ...(this.foreign && { foreign: true }),
    };
    next.invalid += this.invalid.length;
    for (const [stream, span] of spans) {
      const cursor = cover(cursorOf(next, stream), span, this.mode.leading);
      const newest = this.newest.get(stream);
      next = withCursor(next, stream, newest ? { ...cursor, newest: later(newest, cursor.newest ?? newest) } : cursor);
    }
    if (this.mode.job === undefined) return next;
    const before = next.job?.id === this.mode.job ? next.job : { read: 0, applied: 0, positions: {} };
    const positions = { ...before.positions, ...Object.fromEntries(Array.from(spans, ([name, { id }]) => [name, id])) };
    const job = { id: this.mode.job, read: before.read + this.count, applied: before.applied + this.applied };
    return { ...next, job: { ...job, positions } };
  }

  private get usedTx(): boolean {
    return this.throughLastTx > 0;
  }

  useTx(): unknown {
    const { definition, generation } = this.target;
    if (this.reader.tx === undefined) return undefined;
    if (generation > 1 && !definition.tables) throw needsTableHooks(definition);
    this.throughLastTx = this.count + 1;
    return this.reader.tx;
  }

  /** A generation may have seen a business ID under another name of its type. */
  private async firstEntries(fields: string[]): Promise<(string | undefined)[]> {
    const found = await this.reader.seen(fields);
    for (const ofTopic of this.target.definition.events.values()) {
      for (const { names } of ofTopic.values()) {
        const [oldest, ...aliases] = names;
        for (const alias of aliases) {
          const places = [...fields.keys()].filter((place) => !found[place] && fields[place]!.startsWith(`${oldest} `));
          if (places.length === 0) continue;
          const others = await this.reader.seen(places.map((place) => alias + fields[place]!.slice(oldest!.length)));
          places.forEach((place, n) => (found[place] = others[n]));
        }
      }
    }
    return found;
  }

  private assertOwn(id: string): void {
    const { key } = this.events[this.count]!.decoded;
    if (key !== undefined && isOfKey(id, key)) return;
    const own = key === undefined ? 'its event has no key' : `its event's key is ${quote(key)}`;
    throw new Error(
      `It is "perKey", but writes outside its key: the document is ${quote(id)}, and ${own}. Name documents <key> or <key>:<anything>, or remove "perKey".`,
    );
  }

  private async verify(): Promise<void> {
    try {
      if (this.view.broken) throw this.view.broken.error;
      if (this.usedTx) await this.reader.verify?.();
    } catch (error) {
      if (!this.usedTx) throw error;
      // A swallowed SQL error or a deferred constraint does not say which event is at fault. Halving finds it.
      const { events, throughLastTx } = this;
      const half = startOfAppend(events, Math.floor(throughLastTx / 2)) || throughAppend(events, 1);
      throw this.fail(throughLastTx - 1, half < throughLastTx ? half : 0, error);
    }
  }

  private fail(culprit: number, worthRetrying: number, error: unknown): ApplyFailure {
    this.count = worthRetrying;
    return (this.failure = new ApplyFailure(this.target.definition.name, this.events, culprit, error));
  }

  /**
   * Whether to apply the append that begins at the current event. One invalid event excludes the whole append. The
   * append is a duplicate only if all its events are, since the topic stored it as a whole.
   */
  private appendCounts(due: readonly boolean[], isDuplicate: (place: number) => boolean): boolean {
    const { events, count } = this;
    let isNew = false;
    for (let at = count, end = throughAppend(events, count + 1); at < end; at++) {
      if (due[at] && events[at]!.decoded.kind === 'invalid') return false;
      isNew ||= due[at]! && !isDuplicate(at);
    }
    return isNew;
  }

  private isDue({ stream, id, decoded }: StreamEvent): boolean {
    if (decoded.kind === 'unknown-type') return false;
    return this.mode.force === true || !contains(cursorOf(this.target.checkpoint, stream.name).covered, id);
  }

  private isDuplicate(event: StreamEvent, businessId: string, firstEntry: string | undefined): boolean {
    if (this.mode.dryRun?.has(businessId)) return true;
    const counted = this.seen.get(businessId) ?? firstEntry;
    // Compare the entries' times, not the clock, so that a rebuild finds the same duplicates as live reading did.
    if (counted === undefined || timeOfId(event.id) - timeOfId(counted) >= this.target.definition.dedup) return false;
    // With `force`, only the original entry is applied again: a late duplicate would overwrite newer values.
    return !(this.mode.force && counted === event.id);
  }

  private isApplicable(event: StreamEvent): boolean {
    const { decoded } = event;
    if (decoded.kind === 'event') return true;
    if (decoded.kind !== 'invalid') throw new Error(`it ${whyUnknown(decoded)}.`);
    if (decoded.type !== undefined && this.target.definition.onInvalid === 'stall') throw decoded.error;
    if (!contains(cursorOf(this.target.checkpoint, event.stream.name).covered, event.id)) this.invalid.push(event);
    return false;
  }

  private guess(id: string): string[] {
    const [current, ...following] = this.events
      .slice(this.count, this.count + MAX_GUESSES)
      .map(({ decoded }) => decoded);
    return current?.kind === 'event'
      ? guessDocuments(
          id,
          current,
          following.filter((decoded) => decoded.kind === 'event'),
        )
      : [];
  }
}

class Context extends EventFacts implements ProjectionContext {
  readonly view: WritableView;
  readonly generation: number;
  readonly #draft: Draft;

  constructor(draft: Draft, { id, stream }: StreamEvent, decoded: DecodedEvent) {
    super(id, stream.topic.name, stream.partition, decoded);
    this.#draft = draft;
    this.view = draft.view.writable;
    this.generation = draft.target.generation;
  }

  get tx(): unknown {
    return this.#draft.useTx();
  }
}

function businessIdOf({ decoded }: StreamEvent): string | undefined {
  return (decoded.kind === 'event' && ledgerFieldOf(decoded)) || undefined;
}
