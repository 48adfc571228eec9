import { setTimeout as pause } from 'node:timers/promises';
import { StreamBusError } from 'nestjs-streambus';

const OUTAGES = ['TIMEOUT', 'REDIS_UNAVAILABLE', 'REDIS_BEHIND', 'ARCHIVE_UNAVAILABLE', 'KEYS_UNAVAILABLE'];

export const isOutage = (error: unknown) => error instanceof StreamBusError && OUTAGES.includes(error.code);

/** Repeats a call until its store has confirmed it. */
export async function insist<Result>(call: () => Promise<Result>): Promise<Result> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!isOutage(error)) throw error;
      await pause(50);
    }
  }
}

/** Makes a call once. Undefined if its outcome is unknown. */
export function unlessOutage<Result>(call: () => Promise<Result>): Promise<Result | undefined> {
  return call().catch((error: unknown) => (isOutage(error) ? undefined : Promise.reject(error)));
}
