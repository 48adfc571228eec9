import { randomBytes } from 'node:crypto';
import DataLoader from 'dataloader';
import { LRUCache } from 'lru-cache';
import { type Clock, sleep, within } from '../time/clock.js';
import { StreamBusError } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import type { Timing } from '../time/timing.js';
import type { KeyStore, SubjectKey } from './ports.js';

export interface KeyCacheParts {
  store: () => KeyStore;
  /** Fails unless this is the namespace's store. */
  verify(storeId: string): Promise<void>;
  clock: Clock;
  timing: Timing;
}

/** The keys that have been fetched, and those that are on their way. */
interface Shelf {
  kept: LRUCache<string, SubjectKey>;
  loader: DataLoader<string, SubjectKey | undefined>;
}

const MAX_KEYS = 100_000;
const MAX_BATCH = 2_000;
const [ID_BYTES, SECRET_BYTES] = [12, 64];

/**
 * Fetches keys in batches, and keeps them. What it keeps counts only while the store's number of erasures was confirmed
 * within `keyTrustMs`, which is how long an erasure waits.
 */
export class KeyCache {
  private readonly byId: Shelf;
  private readonly bySubject: Shelf;
  private identity: { id: string; erasures: number } | undefined;
  private confirmedAt = -Infinity;
  private confirming: Promise<void> | undefined;

  constructor(private readonly parts: KeyCacheParts) {
    this.byId = this.shelf('id', (store, ids) => store.find(ids));
    this.bySubject = this.shelf('subject', (store, subjects) => store.keysFor(newKeys(subjects)));
  }

  /** Fails if the store has never had one of them. */
  find(ids: readonly string[]): Promise<SubjectKey[]> {
    return this.current(this.byId, ids, () => {
      throw keysUnavailable('it has never had the key of this event, so it is another store or an older backup');
    });
  }

  /** Those keys, if they can be had without waiting. */
  peek(ids: readonly string[]): SubjectKey[] | undefined {
    const keys = ids.map((id) => this.byId.kept.get(id));
    return this.isTrusted() && !keys.includes(undefined) ? (keys as SubjectKey[]) : undefined;
  }

  /** Makes those that there are not yet. */
  keysFor(subjects: readonly string[]): Promise<SubjectKey[]> {
    return this.current(this.bySubject, subjects, () => {});
  }

  /** Resolves once no process can use the key any more. */
  async destroy(subject: string): Promise<boolean> {
    await this.confirm();
    const existed = await this.ask((store) => store.destroy(subject));
    await sleep(this.parts.clock, this.parts.timing.keyTrustMs * 1.1);
    return existed;
  }

  confirm(): Promise<void> {
    const { clock } = this.parts;
    const askedAt = clock.now();
    return (this.confirming ??= this.ask((store) => store.identity())
      .then(async (identity) => {
        if (identity.id !== this.identity?.id) await this.parts.verify(identity.id);
        if (identity.id !== this.identity?.id || identity.erasures !== this.identity.erasures) {
          for (const { kept, loader } of [this.byId, this.bySubject]) {
            kept.clear();
            loader.clearAll();
          }
          this.identity = identity;
        }
        this.confirmedAt = askedAt;
      })
      .finally(() => (this.confirming = undefined)));
  }

  private isTrusted(): boolean {
    return this.parts.clock.now() - this.confirmedAt < this.parts.timing.keyTrustMs;
  }

  private async current(
    { kept, loader }: Shelf,
    names: readonly string[],
    onMissing: () => void,
  ): Promise<SubjectKey[]> {
    const { clock, timing } = this.parts;
    for (const deadline = clock.now() + 2 * timing.silenceMs; clock.now() < deadline;) {
      if (!this.isTrusted()) await this.confirm();
      const { identity } = this;
      const keys = names.map((name) => kept.get(name));
      const fetched = (
        await Promise.all(names.filter((_, place) => !keys[place]).map((name) => loader.load(name)))
      ).values();
      const all = keys.map((key) => key ?? fetched.next().value);
      if (all.includes(undefined)) onMissing();
      else if (this.isTrusted() && identity === this.identity) return all as SubjectKey[];
    }
    throw keysUnavailable('it answers too slowly');
  }

  private shelf(
    by: 'id' | 'subject',
    fetch: (store: KeyStore, names: readonly string[]) => Promise<SubjectKey[]>,
  ): Shelf {
    const kept = new LRUCache<string, SubjectKey>({ max: MAX_KEYS });
    const load = async (names: readonly string[]) => {
      const { identity } = this;
      const found = new Map((await this.ask((store) => fetch(store, names))).map((key) => [key[by], key]));
      // After an erasure meanwhile, one of them may be destroyed.
      if (identity === this.identity) for (const [name, key] of found) kept.set(name, key);
      for (const name of names) loader.clear(name);
      return names.map((name) => found.get(name));
    };
    const loader = new DataLoader(load, { maxBatchSize: MAX_BATCH });
    return { kept, loader };
  }

  private async ask<Result>(work: (store: KeyStore) => Promise<Result>): Promise<Result> {
    const { store, clock, timing } = this.parts;
    try {
      return await within(clock, timing.silenceMs, work(store()), () => keysUnavailable('it does not answer'));
    } catch (cause) {
      throw cause instanceof StreamBusError ? cause : keysUnavailable(describeFailure(cause).message, cause);
    }
  }
}

function newKeys(subjects: readonly string[]): SubjectKey[] {
  const size = ID_BYTES + SECRET_BYTES;
  const bytes = randomBytes(subjects.length * size);
  return subjects.map((subject, place) => {
    const own = bytes.subarray(place * size, (place + 1) * size);
    return { subject, id: own.toString('base64url', 0, ID_BYTES), secret: own.subarray(ID_BYTES) };
  });
}

function keysUnavailable(reason: string, cause?: unknown): StreamBusError {
  const message = `The key store of personal data is needed, and cannot be used: ${reason}. Nothing is taken for erased; connect the right store.`;
  return new StreamBusError('KEYS_UNAVAILABLE', message, { cause });
}
