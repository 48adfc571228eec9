import { setTimeout as pause } from 'node:timers/promises';
import { StreamBusError } from 'nestjs-streambus';

/** Repeats a call until its store has confirmed it. */
export async function insist<Result>(call: () => Promise<Result>): Promise<Result> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!(
        error instanceof StreamBusError &&
        ['TIMEOUT', 'REDIS_UNAVAILABLE', 'ARCHIVE_UNAVAILABLE', 'KEYS_UNAVAILABLE'].includes(error.code)
      ))
        throw error;
      await pause(50);
    }
  }
}
