import { Logger, type OnApplicationShutdown, type OnModuleInit, type Provider } from '@nestjs/common';
import { Redis } from 'ioredis';
import pg from 'pg';
import { config } from './config.js';

type Table = 'invoices' | 'credit-notes' | 'parcels' | 'refunds-due' | 'days';

/** Stands for your own database. The bus has let its handlers finish before it is closed. */
export abstract class Database {
  abstract upsert(table: Table, id: string, row: object): Promise<void>;
  abstract count(table: Table): Promise<number>;
}

const warn = (error: Error) => Logger.warn(error.message, Database.name);

/** Undefined unless the shop is given a Postgres. */
export const pool = config.databaseUrl
  ? new pg.Pool({ connectionString: config.databaseUrl }).on('error', warn)
  : undefined;

/** So that the example needs no second server. */
class InRedis extends Database implements OnApplicationShutdown {
  private readonly redis = new Redis(config.redisUrl, { lazyConnect: true }).on('error', warn);

  async upsert(table: Table, id: string, row: object): Promise<void> {
    await this.redis.hset(`${config.namespace}:database:${table}`, id, JSON.stringify(row));
  }

  count(table: Table): Promise<number> {
    return this.redis.hlen(`${config.namespace}:database:${table}`);
  }

  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}

class InPostgres extends Database implements OnModuleInit, OnApplicationShutdown {
  constructor(private readonly postgres: pg.Pool) {
    super();
  }

  async onModuleInit(): Promise<void> {
    await this.postgres.query(
      'CREATE TABLE IF NOT EXISTS shop (kind text, id bytea, content text, PRIMARY KEY (kind, id))',
    );
  }

  async upsert(table: Table, id: string, row: object): Promise<void> {
    const sql = 'INSERT INTO shop VALUES ($1, $2, $3) ON CONFLICT (kind, id) DO UPDATE SET content = $3';
    await this.postgres.query(sql, [`${config.namespace} ${table}`, Buffer.from(id), JSON.stringify(row)]);
  }

  async count(table: Table): Promise<number> {
    const sql = 'SELECT count(*)::integer FROM shop WHERE kind = $1';
    return (await this.postgres.query<{ count: number }>(sql, [`${config.namespace} ${table}`])).rows[0]!.count;
  }

  onApplicationShutdown(): Promise<void> {
    return this.postgres.end();
  }
}

export const databaseProvider: Provider = {
  provide: Database,
  useFactory: () => (pool ? new InPostgres(pool) : new InRedis()),
};
