export const config = {
  redisUrl: process.env.REDIS_URL || 'redis://127.0.0.1:6379',
  namespace: process.env.STREAMBUS_NAMESPACE || 'shop',
  /** With one, Postgres holds the history of the orders, and the shop's own tables. */
  databaseUrl: process.env.DATABASE_URL || undefined,
  /** 0 takes a free one. */
  port: Number(process.env.PORT || 0),
};
