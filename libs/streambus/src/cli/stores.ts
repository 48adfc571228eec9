import type { Pool } from 'pg';
import type { BusAdminOptions } from '../ops/bus-admin.js';
import { postgresArchive } from '../postgres/archiving/archive.js';
import { postgresKeyStore } from '../postgres/personal/key-store.js';
import { UsageError } from './usage.js';

export interface StoreFlags {
  archive?: string;
  keys?: string;
}

/** The stores that the flags name, as options of a bus, and the function that ends their connections. */
export async function openStores(
  { archive, keys }: StoreFlags,
  { createKeyTables }: { createKeyTables: boolean },
): Promise<{ options: Pick<BusAdminOptions, 'archive' | 'personalData'>; close(): Promise<unknown> }> {
  const pools: Pool[] = [];
  // Create no tables in a database that may have been named by mistake. Only `keys move` creates the key tables.
  const options = { createTables: false };

  async function poolOf(url: string, flag: string, takes: string): Promise<Pool> {
    if (!/^postgres(ql)?:\/\//.test(url))
      throw new UsageError(`--${flag} and STREAMBUS_${flag.toUpperCase()} take ${takes}.`);
    const { default: pg } = await import('pg').catch(() => {
      throw new UsageError(`--${flag} needs the package pg. Run: npm install pg`);
    });
    pools.push(new pg.Pool({ connectionString: url, connectionTimeoutMillis: 5_000 }));
    return pools.at(-1)!;
  }

  return {
    options: {
      ...(archive && { archive: postgresArchive(await poolOf(archive, 'archive', 'a postgres:// URL'), options) }),
      ...(keys && {
        personalData: {
          keys:
            keys === 'redis'
              ? keys
              : postgresKeyStore(await poolOf(keys, 'keys', 'a postgres:// URL, or redis'), {
                  createTables: createKeyTables,
                }),
        },
      }),
    },
    close: () => Promise.all(pools.map((pool) => pool.end())),
  };
}
