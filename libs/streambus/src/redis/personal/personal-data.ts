import { z } from 'zod';
import { KeyCache } from '../../core/personal/key-cache.js';
import { PersonalData } from '../../core/personal/personal-data.js';
import type { KeyStore } from '../../core/personal/ports.js';
import { isStoreSource, type StoreSource } from '../../core/store-source.js';
import type { ArchiveEnv } from '../archiving/archive-env.js';
import type { Durability } from '../publishing/durability.js';
import { RedisKeyStore } from './key-store.js';
import { keysNotMoved, StoreRecord } from './store-record.js';

/** The module's `personalData` option: where the bus keeps the keys that encrypt personal data. */
export interface PersonalDataOptions {
  /**
   * `postgresKeyStore(pool)` or `'redis'`. Keys in Redis are lost if Redis loses its data, so a bus with an `archive`
   * must use `postgresKeyStore`.
   */
  keys: 'redis' | StoreSource<KeyStore>;
}

export const personalDataSchema = z.strictObject({
  keys: z.custom<PersonalDataOptions['keys']>((keys) => keys === 'redis' || isStoreSource(keys), {
    error: 'expected "redis" or postgresKeyStore(...)',
  }),
});

/** `open` is called on first use. The first store that a namespace uses is recorded, and any other is refused. */
export function personalDataOf(
  env: ArchiveEnv,
  open: (() => KeyStore) | 'redis' | 'omit' | undefined,
  { usesArchive, durability }: { usesArchive: boolean; durability: Durability | undefined },
): PersonalData<KeyCache> {
  if (!open || open === 'omit') return new PersonalData<KeyCache>(open);
  const inRedis = new RedisKeyStore(env, durability);
  const record = new StoreRecord(env, usesArchive);

  async function verify(id: string): Promise<void> {
    if (open !== 'redis' && (await inRedis.holdsKeys())) throw keysNotMoved(env.namespace);
    await record.claim(id);
  }

  return new PersonalData(new KeyCache({ ...env, verify, open: open === 'redis' ? () => inRedis : open }));
}
