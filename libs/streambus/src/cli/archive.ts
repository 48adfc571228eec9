import type { Archive } from '../core/archiving/ports.js';
import type { StoreSource } from '../core/store-source.js';
import { postgresArchive } from '../postgres/archiving/archive.js';
import { UsageError } from './usage.js';

/** The archive at a URL, and the function that ends its connections. */
export async function openArchive(url: string): Promise<{ archive: StoreSource<Archive>; close(): Promise<void> }> {
  if (!/^postgres(ql)?:\/\//.test(url)) throw new UsageError('--archive and STREAMBUS_ARCHIVE take a postgres:// URL.');
  const { default: pg } = await import('pg').catch(() => {
    throw new UsageError('--archive needs the package pg. Run: npm install pg');
  });
  const pool = new pg.Pool({ connectionString: url, connectionTimeoutMillis: 5_000 });
  // A command must not leave tables in a database that was named by mistake.
  return { archive: postgresArchive(pool, { createTables: false }), close: () => pool.end() };
}
