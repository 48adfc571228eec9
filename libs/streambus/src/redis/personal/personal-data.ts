import { z } from 'zod';
import { configError } from '../../core/errors.js';
import { PersonalData } from '../../core/personal/personal-data.js';
import type { KeyStore } from '../../core/personal/ports.js';
import { isStoreSource, type StoreSource } from '../../core/store-source.js';
import type { RedisEnv } from '../redis-env.js';
import { RedisKeyStore } from './key-store.js';

/** Where a bus keeps the keys of personal data. */
export interface PersonalDataOptions {
  /** `postgresKeyStore(pool)`, or `'redis'`, where they are lost together with Redis's data. */
  keys: 'redis' | StoreSource<KeyStore>;
}

export const personalDataSchema = z
  .strictObject({
    keys: z.custom<PersonalDataOptions['keys']>((keys) => keys === 'redis' || isStoreSource(keys), {
      error: 'expected "redis" or postgresKeyStore(...)',
    }),
  })
  .optional();

/** `open` is called on first use. The first store that a namespace uses is recorded, and any other is refused. */
export function personalDataOf(env: RedisEnv, open: (() => KeyStore) | 'redis' | undefined): PersonalData {
  if (!open) return new PersonalData();
  let store: KeyStore | undefined;

  async function verify(id: string): Promise<void> {
    const recorded = await env.registry.update<{ id: string }>('store', 'keys', (record) => record ?? { id });
    if (recorded.id === id) return;
    throw configError(
      'contradicts-record',
      `Namespace "${env.namespace}" has its keys of personal data in the store "${recorded.id}", and this is "${id}": another one, or one that has been emptied. Connect the right one.`,
    );
  }

  return new PersonalData({
    ...env,
    verify,
    store: () => (store ??= open === 'redis' ? new RedisKeyStore(env) : open()),
  });
}
