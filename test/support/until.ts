import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | 0 | '' | null | undefined;

const longestPauseMs = 50;

/**
 * Polls until `condition` gives a truthy value, and resolves to it. A condition that throws counts as not yet met.
 * After `timeoutMs` (30 s), even if the condition hangs, it fails with `what` and the last outcome.
 */
export async function until<T>(
  what: string,
  condition: () => T | Promise<T>,
  { timeoutMs = 30_000 }: { timeoutMs?: number } = {},
): Promise<Exclude<T, Falsy>> {
  // Made here, so that its stack points at the caller.
  const failure = new Error(`Waited ${timeoutMs} ms in vain until ${what}`);
  let last = 'the condition never returned';
  let expired = false;
  let timer: NodeJS.Timeout | undefined;

  const deadline = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      expired = true;
      failure.message += ` (${last})`;
      reject(failure);
    }, timeoutMs);
  });

  async function poll() {
    for (let pauseMs = 2; ; pauseMs = Math.min(pauseMs * 2, longestPauseMs)) {
      if (expired) throw failure;
      try {
        const value = await condition();
        if (value) return value as Exclude<T, Falsy>;
        last = `last value: ${JSON.stringify(value)}`;
      } catch (error) {
        last = `last error: ${String(error)}`;
      }
      await sleep(pauseMs);
    }
  }

  try {
    return await Promise.race([deadline, poll()]);
  } finally {
    clearTimeout(timer);
  }
}

/** Waits until a new entry would get a later time than all so far. Otherwise a deleted stream can give an ID again. */
export async function nextMillisecond(): Promise<void> {
  const now = Date.now();
  await until('the next millisecond', () => Date.now() > now);
}
