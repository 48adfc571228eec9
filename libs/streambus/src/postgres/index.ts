export { postgresArchive } from './archiving/archive.js';
export { postgresLedger } from './consuming/ledger.js';
export type { PostgresOptions, PostgresSource } from './database.js';
export { postgresKeyStore } from './personal/key-store.js';
export { postgresProjectionStore } from './projecting/projection-store.js';
export { type PostgresOutboxOptions, postgresOutbox } from './publishing/outbox.js';
export { type PostgresComponent, postgresSchema } from './schema.js';
export type { TransactionRunner } from './transaction-runner.js';

// The return types of the functions above. Exported only so that declaration files can name them: do not use their
// members.
export type { Archive } from '../core/archiving/ports.js';
export type { TransactionalLedger } from '../core/consuming/ledger.js';
export type { KeyStore } from '../core/personal/ports.js';
export type { ProjectionDatabase } from '../core/projecting/store.js';
export type { Outbox } from '../core/publishing/ports.js';
export type { StoreSource } from '../core/store-source.js';
