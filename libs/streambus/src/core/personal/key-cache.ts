import { randomBytes, randomInt } from 'node:crypto';
import DataLoader from 'dataloader';
import { LRUCache } from 'lru-cache';
import { type Clock, sleep } from '../time/clock.js';
import type { Timing } from '../time/timing.js';
import { KeyStoreAccess, keyMissing, keysUnavailable } from './key-store-access.js';
import type { Keys, KeyStore, StoreIdentity, SubjectKey } from './ports.js';

export interface KeyCacheParts {
  open: () => KeyStore;
  /** Fails unless this is the namespace's store. */
  verify(storeId: string): Promise<void>;
  clock: Clock;
  timing: Timing;
}

type Found = SubjectKey | undefined;

const MAX_KEYS = 100_000;
const MAX_BATCH = 2_000;
const MAX_MARK = 2 ** 48 - 1;
const [ID_BYTES, SECRET_BYTES] = [12, 64];

/**
 * Fetches encryption keys in batches, and caches those fetched for decryption. The cache is trusted only for
 * `keyTrustMs` after the store's erasure mark was last confirmed; an erasure waits at least that long.
 */
export class KeyCache implements Keys {
  readonly store: KeyStoreAccess;
  private readonly kept = new LRUCache<string, SubjectKey>({ max: MAX_KEYS });
  private readonly byId = new DataLoader((ids: readonly string[]) => this.fetch(ids), { maxBatchSize: MAX_BATCH });
  private readonly bySubject = new DataLoader((subjects: readonly string[]) => this.fetchOrMake(subjects), {
    maxBatchSize: MAX_BATCH,
    cache: false,
  });
  private identity: StoreIdentity | undefined;
  private confirmedAt = -Infinity;
  private confirming: Promise<void> | undefined;

  constructor(private readonly parts: KeyCacheParts) {
    this.store = new KeyStoreAccess(parts.open, parts.clock, parts.timing.silenceMs);
  }

  find(ids: readonly string[]): Promise<SubjectKey[]> {
    return this.current(async () => {
      const kept = ids.map((id) => this.kept.get(id));
      const fetched = (await Promise.all(ids.filter((_, at) => !kept[at]).map((id) => this.byId.load(id)))).values();
      const keys = kept.map((key) => key ?? fetched.next().value);
      if (!keys.includes(undefined)) return keys;
      throw keyMissing();
    });
  }

  peek(ids: readonly string[]): SubjectKey[] | undefined {
    const keys = ids.map((id) => this.kept.get(id));
    return this.isTrusted() && !keys.includes(undefined) ? (keys as SubjectKey[]) : undefined;
  }

  /** Always asks the store, never the cache: data encrypted with a key that the store has lost could never be read. */
  keysFor(subjects: readonly string[]): Promise<SubjectKey[]> {
    return this.current(() => Promise.all(subjects.map((subject) => this.bySubject.load(subject))));
  }

  async destroy(subject: string): Promise<boolean> {
    await this.confirm();
    const existed = await this.store.ask((store) => store.destroy(subject, String(randomInt(MAX_MARK))));
    await sleep(this.parts.clock, this.parts.timing.keyTrustMs * 1.1);
    return existed;
  }

  close(): void {
    this.store.close();
  }

  /** For the boot, and for when Redis has lost its record of the store. */
  async prepare(): Promise<void> {
    const known = this.identity?.id;
    await this.confirm();
    if (known !== undefined && known === this.identity?.id) await this.parts.verify(known);
  }

  private confirm(): Promise<void> {
    const askedAt = this.parts.clock.now();
    return (this.confirming ??= this.store
      .ask((store) => store.identity())
      .then(async (identity) => {
        if (identity.id !== this.identity?.id) await this.parts.verify(identity.id);
        if (identity.id !== this.identity?.id || identity.erasureMark !== this.identity.erasureMark) {
          this.kept.clear();
          this.byId.clearAll();
          this.identity = identity;
        }
        this.confirmedAt = askedAt;
      })
      .finally(() => (this.confirming = undefined)));
  }

  private isTrusted(): boolean {
    return this.parts.clock.now() - this.confirmedAt < this.parts.timing.keyTrustMs;
  }

  /** Repeats `load` until it returns every key and no erasure can have completed meanwhile. */
  private async current(load: () => Promise<Found[]>): Promise<SubjectKey[]> {
    const { clock, timing } = this.parts;
    for (const deadline = clock.now() + 2 * timing.silenceMs; clock.now() < deadline;) {
      if (!this.isTrusted()) await this.confirm();
      const { identity } = this;
      const keys = await load();
      if (!this.isTrusted()) await this.confirm();
      if (!keys.includes(undefined) && this.isTrusted() && identity === this.identity) return keys as SubjectKey[];
    }
    throw keysUnavailable('it answers too slowly');
  }

  private async fetch(ids: readonly string[]): Promise<Found[]> {
    const { identity } = this;
    const found = new Map((await this.store.ask((store) => store.find(ids))).map((key) => [key.id, key]));
    // If an erasure happened during the fetch, one of these keys may be destroyed, so cache none.
    if (identity === this.identity) for (const [id, key] of found) this.kept.set(id, key);
    for (const id of ids) this.byId.clear(id);
    return ids.map((id) => found.get(id));
  }

  private async fetchOrMake(subjects: readonly string[]): Promise<Found[]> {
    const keys = await this.store.ask((store) => store.keysFor(newKeys([...new Set(subjects)])));
    const found = new Map(keys.map((key) => [key.subject, key]));
    return subjects.map((subject) => found.get(subject));
  }
}

export function newKeys(subjects: readonly string[]): SubjectKey[] {
  const size = ID_BYTES + SECRET_BYTES;
  const bytes = randomBytes(subjects.length * size);
  return subjects.map((subject, place) => {
    const own = bytes.subarray(place * size, (place + 1) * size);
    return { subject, id: own.toString('base64url', 0, ID_BYTES), secret: own.subarray(ID_BYTES) };
  });
}
