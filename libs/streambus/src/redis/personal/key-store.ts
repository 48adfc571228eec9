import { randomUUID } from 'node:crypto';
import { pairsOf } from '../../core/events/entry.js';
import type { KeyStore, SubjectKey } from '../../core/personal/ports.js';
import { namespaceKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

/** Subjects in one script. */
const STEP = 500;

/** Keeps the keys in one hash, beside the events that they open. */
export class RedisKeyStore implements KeyStore {
  private readonly key: string;

  constructor(private readonly env: RedisEnv) {
    this.key = namespaceKey(env.namespace, 'keys');
  }

  async identity(): Promise<{ id: string; erasures: number }> {
    const [id, erasures] = await this.env.redis.script<[string, string | null]>(
      'personal/identity',
      [this.key],
      [`redis ${randomUUID()}`],
    );
    return { id, erasures: Number(erasures) };
  }

  async keysFor(candidates: readonly SubjectKey[]): Promise<SubjectKey[]> {
    const keys: SubjectKey[] = [];
    for (let first = 0; first < candidates.length; first += STEP) {
      const args = candidates
        .slice(first, first + STEP)
        .flatMap(({ subject, id, secret }) => [subject, id, secret!.toString('base64')]);
      for (const [id, record] of pairsOf(await this.env.redis.script<string[]>('personal/keys-for', [this.key], args)))
        keys.push(keyOf(id, record));
    }
    return keys;
  }

  async find(ids: readonly string[]): Promise<SubjectKey[]> {
    const records = await this.env.redis.call<(string | null)[]>('HMGET', this.key, ...ids.map((id) => `key ${id}`));
    return records.flatMap((record, place) => (record === null ? [] : [keyOf(ids[place]!, record)]));
  }

  async destroy(subject: string): Promise<boolean> {
    return (await this.env.redis.script('personal/destroy', [this.key], [subject])) === 1;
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
