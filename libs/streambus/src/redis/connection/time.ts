import type { Connection } from './connection.js';

/** Redis's clock in epoch milliseconds, with their fraction. */
export async function redisTime(redis: Connection): Promise<number> {
  const [seconds, micros] = await redis.call<[string, string]>('TIME');
  return Number(seconds) * 1_000 + Number(micros) / 1_000;
}
