import { hash } from 'node:crypto';
import { dedupField, type EncodedEvent } from '../events/entry.js';
import { commandField, commandNote } from '../publishing/command.js';
import type { AppendConditions, ExpectedKey } from '../publishing/ports.js';
import type { Refusal } from '../publishing/refusal.js';
import { differs } from '../publishing/repeats.js';
import type { BatchName, Commit, Committed, Facts, KnownToken } from './commit.js';

/** Prefixes of the archive's token names. Redis keeps the same tokens in the hashes `dedup` and `once`. */
export const BUSINESS_ID = 'b';
export const ONCE = 'o';

export const commandToken = (id: string) => BUSINESS_ID + commandField(id);

/** The events of one call for one stream. */
export interface Call {
  readonly events: readonly EncodedEvent[];
  readonly conditions: AppendConditions;
}

export interface Placed {
  id: string;
  /** 0 without a key. */
  version: number;
  duplicate: boolean;
}

/** Where the first event with a token stands: in the archive, or at a place of this commit. */
type First = ({ id: string; version: number } | { place: number }) & { digest: string; isOfKey(key?: string): boolean };

/** A version conflict. The actual version is `rank` plus the key's version before the commit, known from the reply. */
type Conflict = { expectation: number; keyPlace: number; rank: number };

type Verdict = { first: First; duplicate: boolean }[] | Refusal | Conflict;

/**
 * Applies the publishing rules to a batch of calls, as redis/lua/publishing/lib/append.lua does in Redis. Without
 * `facts` it assumes that no event is a repeat and that each key is at the version first expected of it. The archive
 * stores the commit only if the assumptions hold, and otherwise returns the facts for a new plan.
 */
export class CommitPlan {
  readonly commit: Commit;
  private readonly verdicts: Verdict[] = [];
  private readonly keyPlaces = new Map<string, number>();
  private readonly tokenPlaces = new Map<string, number>();
  /** By key: how many of its events the commit has. */
  private readonly ranks: number[] = [];
  private readonly firsts = new Map<string, First>();

  constructor(
    calls: readonly Call[],
    batch: BatchName & { reached: number },
    private readonly topic: { dedupMs: number; eventSourced?: true },
    private readonly facts?: Facts,
  ) {
    this.commit = {
      ...batch,
      entries: [],
      keys: [],
      versions: [],
      lastIds: [],
      tokens: [],
      records: [],
      known: facts?.known ?? {},
      allVersioned: false,
      fired: [],
      refused: [],
      instances: new Map(),
      expiredMs: 0,
    };
    for (const call of calls) this.list(call);
    for (const [name, known] of Object.entries(this.commit.known)) this.learn(name, known);
    for (const call of calls) {
      const verdict = this.take(call);
      this.verdicts.push(verdict);
      // The writer may send this call again, and the later ones must not overtake it.
      if ('firsts' in verdict && verdict.firsts?.includes('')) break;
    }
  }

  /** False if the facts have answered every call. */
  get changesAnything(): boolean {
    const { entries, fired, refused } = this.commit;
    return entries.length + fired.length + refused.length > 0;
  }

  /** The outcome of each call. `reply` is absent for a plan that changes nothing. */
  outcomes(reply?: Committed): (Placed[] | Refusal)[] {
    const versions = this.facts?.versions ?? reply?.versions ?? [];
    return this.verdicts.map((verdict) => {
      if ('keyPlace' in verdict) {
        const { expectation, keyPlace, rank } = verdict;
        return { reason: 'version', expectation, actual: versions[keyPlace - 1]! + rank };
      }
      if (!Array.isArray(verdict)) return verdict;
      return verdict.map(({ first, duplicate }) => {
        const { id, version } = 'place' in first ? this.placeOf(first.place, reply!) : first;
        return { id, version, duplicate };
      });
    });
  }

  /** The ID and version of the commit's nth entry, from 1. */
  placeOf(place: number, { ms, sequence, versions }: Committed): { id: string; version: number } {
    const { keyPlace, rank } = this.commit.entries[place - 1]!;
    return { id: `${ms}-${sequence + place - 1}`, version: keyPlace && versions[keyPlace - 1]! + rank };
  }

  /** Every plan for the same calls lists the same keys and tokens, so the facts returned for one fit the next. */
  private list({ events, conditions: { expected = [], command } }: Call): void {
    for (const { key, type, aliases, businessId, once } of events) {
      if (key !== undefined) this.listKey(key);
      if (once) this.listToken(ONCE + once.token);
      if (once?.formerly) this.listToken(ONCE + once.formerly);
      if (businessId === undefined) continue;
      this.listToken(BUSINESS_ID + dedupField(type, businessId));
      for (const alias of aliases ?? []) this.listToken(BUSINESS_ID + dedupField(alias, businessId));
    }
    for (const { key } of expected) this.listKey(key);
    if (command) this.listToken(commandToken(command.id));
  }

  private listKey(key: string): void {
    if (this.keyPlaces.has(key)) return;
    const { keys, versions, lastIds } = this.commit;
    this.keyPlaces.set(key, keys.push(key));
    versions.push(undefined);
    lastIds.push(undefined);
    this.ranks.push(0);
  }

  private listToken(name: string): void {
    if (this.tokenPlaces.has(name)) return;
    this.tokenPlaces.set(name, this.commit.tokens.push(name) - 1);
    this.commit.records.push(undefined);
  }

  /** Takes up a stored record, unless it has expired. docs/stored-format.md has its two forms. */
  private learn(name: string, [record, storedKey]: KnownToken): void {
    const parts = record.split(' ');
    const isOnce = name.startsWith(ONCE);
    if (Number.parseInt(record) + (isOnce ? 0 : this.topic.dedupMs) <= this.commit.now) return;
    const [id, version] = parts.slice(isOnce ? 1 : 0);
    const mark = parts.find((part) => part.startsWith('#'));
    const isOfKey = (key?: string) =>
      mark
        ? mark === `#${hash('sha1', key ?? '').slice(0, 8)}`
        : storedKey === null || key === undefined || key === storedKey;
    this.firsts.set(name, { id: id!, version: Number(version), digest: parts.at(-1)!, isOfKey });
  }

  private take(call: Call): Verdict {
    const { events, conditions } = call;
    const refusal = this.refusalOf(call);
    // A schedule whose record is damaged has no event.
    if (conditions.schedule)
      this.commit[refusal || events.length === 0 ? 'refused' : 'fired'].push(conditions.schedule);
    if (refusal) return refusal;
    const { imported, command, expected, instance } = conditions;
    if (instance) {
      this.commit.instances.set(instance.id, instance.listing);
      this.commit.expiredMs = Math.max(this.commit.expiredMs, instance.expiredMs ?? 0);
    }
    return events.map((event, place) => {
      const earlier = this.firstOfToken(event) ?? (imported ? undefined : this.firstOfBusinessId(event));
      if (earlier) return { first: earlier, duplicate: true };
      const first = this.add(event);
      if (command && place === 0 && !this.firsts.has(commandToken(command.id)))
        this.record(commandToken(command.id), first, '', ` ${commandNote(command, events, expected!)}`);
      return { first, duplicate: false };
    });
  }

  private refusalOf({ events, conditions }: Call): Exclude<Verdict, unknown[]> | undefined {
    const { expected, command, imported, unchecked } = conditions;
    if (unchecked && this.topic.eventSourced) {
      if (this.facts?.allVersioned === false) return { reason: 'unchecked' };
      this.commit.allVersioned = true;
    }
    if (command && !imported && this.firsts.has(commandToken(command.id))) return { reason: 'repeated' };
    const inCall = new Map<string, EncodedEvent>();
    let duplicates = 0;
    for (const [place, event] of events.entries()) {
      if (this.firstOfToken(event)) duplicates++;
      else if (event.businessId !== undefined) {
        const field = dedupField(event.type, event.businessId);
        const [first, twin] = [this.firstOfBusinessId(event), inCall.get(field)];
        const earlier = first ?? twin;
        if (!earlier) {
          if (events.length > 1) inCall.set(field, event);
          continue;
        }
        if (first ? !first.isOfKey(event.key) : twin!.key !== event.key) return { reason: 'other-key', event: place };
        if (!event.ignoreChanges && differs(earlier.digest, event.digest))
          return {
            reason: 'changed',
            event: place,
            firsts: this.firstsOf(events, place, Boolean(expected || imported)),
          };
        if (imported) continue;
        if (first) duplicates++;
        else if (expected) return { reason: 'partly-duplicate' };
      }
    }
    if (!expected || duplicates === events.length) return undefined;
    return duplicates > 0 ? { reason: 'partly-duplicate' } : this.conflictOf(expected);
  }

  /** Makes each expected version a condition of the commit, and stops at the first that is known to be wrong. */
  private conflictOf(expected: readonly ExpectedKey[]): Conflict | undefined {
    const { versions, lastIds } = this.commit;
    for (const [expectation, { key, version, id }] of expected.entries()) {
      const keyPlace = this.keyPlaces.get(key)!;
      const [at, rank] = [keyPlace - 1, this.ranks[keyPlace - 1]!];
      const before = this.facts?.versions[at] ?? versions[at] ?? Math.max(0, version - rank);
      const isOtherEntry = id !== undefined && (rank > 0 || id !== (this.facts?.lastIds[at] ?? lastIds[at] ?? id));
      if (before + rank !== version || isOtherEntry) return { expectation, keyPlace, rank };
      versions[at] = before;
      lastIds[at] ??= id;
    }
    return undefined;
  }

  private firstsOf(events: readonly EncodedEvent[], changed: number, needsAll: boolean): string[] | undefined {
    const firsts = events
      .map((event) => this.firstOfBusinessId(event))
      .map((first) => (first && 'id' in first ? `${first.id} ${first.version}` : ''));
    return firsts[changed] === '' || (needsAll && firsts.includes('')) ? undefined : firsts;
  }

  private firstOfToken({ once }: EncodedEvent): First | undefined {
    return once && (this.firsts.get(ONCE + once.token) ?? this.firsts.get(ONCE + (once.formerly ?? once.token)));
  }

  private firstOfBusinessId({ type, aliases, businessId }: EncodedEvent): First | undefined {
    if (businessId === undefined) return undefined;
    let first = this.firsts.get(BUSINESS_ID + dedupField(type, businessId));
    for (const alias of aliases ?? []) first ??= this.firsts.get(BUSINESS_ID + dedupField(alias, businessId));
    return first;
  }

  private add(event: EncodedEvent): First & { place: number } {
    const { key, type, businessId, once, digest, ignoreChanges } = event;
    const { entries, now } = this.commit;
    const keyPlace = key === undefined ? 0 : this.keyPlaces.get(key)!;
    const place = entries.push({ event, keyPlace, rank: keyPlace && ++this.ranks[keyPlace - 1]! });
    const first = { place, digest, isOfKey: (other?: string) => other === key };
    if (businessId !== undefined)
      this.record(BUSINESS_ID + dedupField(type, businessId), first, '', ` ${ignoreChanges ? '~' : ''}${digest}`);
    if (once) this.record(ONCE + once.token, first, `${now + once.forMs} `, '');
    return first;
  }

  private record(name: string, first: First & { place: number }, head: string, tail: string): void {
    this.firsts.set(name, first);
    this.commit.records[this.tokenPlaces.get(name)!] = { place: first.place, head, tail };
  }
}
