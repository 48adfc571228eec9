import { postgresKeyStore, postgresLedger, postgresOutbox, postgresProjectionStore } from 'nestjs-streambus/postgres';

// These entries load, and their types compile, without any optional peer.
export * as main from 'nestjs-streambus';
export * as dashboard from 'nestjs-streambus/dashboard';
export * as postgres from 'nestjs-streambus/postgres';
export * as testing from 'nestjs-streambus/testing';

// Nest's projects emit declarations, which have to name these types.
export const stores = {
  keys: postgresKeyStore('db'),
  ledger: postgresLedger('db'),
  outbox: postgresOutbox('db'),
  views: postgresProjectionStore('db'),
};
