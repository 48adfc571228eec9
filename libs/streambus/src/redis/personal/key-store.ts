import { randomUUID } from 'node:crypto';
import { configError } from '../../core/errors.js';
import { pairsOf } from '../../core/events/entry.js';
import type { KeyStore, StoreIdentity, SubjectKey } from '../../core/personal/ports.js';
import type { Connection, ScriptName } from '../connection/connection.js';
import { retryCall } from '../connection/retry-call.js';
import { namespaceKey } from '../namespace/keys.js';
import type { Durability } from '../publishing/durability.js';
import type { RedisEnv } from '../redis-env.js';

/** The most subjects in one script call. */
const STEP = 500;
/** The fields of the hash that are about the store itself. */
const OWN_FIELDS = ['id', 'erasures', 'movedTo'];

export function isRedisStore(id: string): boolean {
  return id.startsWith('redis ');
}

/** Keeps the encryption keys in one hash, in the same Redis as the events. */
export class RedisKeyStore implements KeyStore {
  private readonly key: string;
  /** A separate connection, since waiting for `durability` blocks it. */
  private waiting: Connection | undefined;

  constructor(
    private readonly env: RedisEnv,
    private readonly durability?: Durability,
  ) {
    this.key = namespaceKey(env.namespace, 'keys');
  }

  async identity(): Promise<StoreIdentity> {
    const [id, mark] = this.unlessMoved(
      await this.env.redis.script<[string, string | null] | 'moved'>(
        'personal/identity',
        [this.key],
        [`redis ${randomUUID()}`],
      ),
    );
    return { id, erasureMark: mark ?? '' };
  }

  async keysFor(candidates: readonly SubjectKey[]): Promise<SubjectKey[]> {
    const { clock, timing } = this.env;
    const call = { timeoutMs: timing.silenceMs * 0.9, what: 'the key of a subject', doubt: 'nothing was published.' };
    const keys: SubjectKey[] = [];
    for (let first = 0; first < candidates.length; first += STEP) {
      const offers = candidates
        .slice(first, first + STEP)
        .flatMap(({ subject, id, secret }) => [subject, id, secret!.toString('base64')]);
      const args = [this.durability ? '1' : '', ...offers];
      const found = await retryCall(clock, call, () => this.write<string[]>('personal/keys-for', args));
      for (const [id, record] of pairsOf(found)) keys.push(keyOf(id, record));
    }
    return keys;
  }

  async find(ids: readonly string[]): Promise<SubjectKey[]> {
    const records = await this.fields(ids.map((id) => `key ${id}`));
    return records.flatMap((record, place) => (record === null ? [] : [keyOf(ids[place]!, record)]));
  }

  async destroy(subject: string, erasureMark: string): Promise<boolean> {
    return (await this.write<'destroyed' | 'none'>('personal/destroy', [subject, erasureMark])) === 'destroyed';
  }

  async exists(): Promise<boolean> {
    return (await this.env.redis.call('EXISTS', this.key)) === 1;
  }

  /** Whether the store has any keys, including destroyed ones. */
  async holdsKeys(): Promise<boolean> {
    const own = (await this.fields(OWN_FIELDS)).filter((value) => value !== null);
    return (await this.env.redis.call<number>('HLEN', this.key)) > own.length;
  }

  /** The fields that hold keys and subjects, and the keys among them. */
  async *pages(): AsyncIterable<{ fields: string[]; keys: SubjectKey[] }> {
    let cursor = '0';
    do {
      const [next, flat] = await this.env.redis.call<[string, string[]]>('HSCAN', this.key, cursor, 'COUNT', STEP);
      const pairs = [...new Map(pairsOf(flat))].filter(([field]) => !OWN_FIELDS.includes(field));
      yield {
        fields: pairs.map(([field]) => field),
        keys: pairs.flatMap(([field, record]) => (field.startsWith('key ') ? [keyOf(field.slice(4), record)] : [])),
      };
      cursor = next;
    } while (cursor !== '0');
  }

  /** Closes the store for good, and deletes fields that `storeId` has taken. Gives the store that it is closed for. */
  handOver(storeId: string, fields: readonly string[]): Promise<string> {
    return this.env.redis.script<string>('personal/hand-over', [this.key], [storeId, ...fields]);
  }

  private fields(names: readonly string[]): Promise<(string | null)[]> {
    return this.env.redis.call('HMGET', this.key, ...names);
  }

  private async write<Reply>(script: ScriptName, args: readonly string[]): Promise<Reply> {
    const { redis, connections, clock, timing } = this.env;
    const keys = [this.key];
    if (!this.durability) return this.unlessMoved(await redis.script<Reply | 'moved'>(script, keys, args));
    // Give up before the caller's own timeout, so that the error names the real cause.
    const deadline = clock.now() + timing.silenceMs / 2;
    const write = { script, keys, args: () => args, written() {}, abandoned: () => clock.now() >= deadline };
    return this.unlessMoved(await this.durability.write<Reply | 'moved'>((this.waiting ??= connections.open()), write));
  }

  private unlessMoved<Reply>(reply: Reply | 'moved'): Reply {
    if (reply !== 'moved') return reply;
    throw configError(
      'contradicts-record',
      `The keys of personal data of namespace "${this.env.namespace}" have been moved from Redis to Postgres. Use postgresKeyStore(pool), or --keys URL.`,
    );
  }
}

function keyOf(id: string, record: string): SubjectKey {
  const space = record.indexOf(' ');
  return {
    id,
    subject: record.slice(space + 1),
    secret: space === 0 ? undefined : Buffer.from(record.slice(0, space), 'base64'),
  };
}
