const MAX_TIMER_MS = 2 ** 31 - 1;

/** This process's time. Time that several processes compare comes from Redis instead. */
export interface Clock {
  /** Milliseconds from an arbitrary start. Never steps back, and runs on while the process is frozen. */
  now(): number;
  /** Calls back after `ms`, unless the returned function is called first. */
  after(ms: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(ms, 0), MAX_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves after `ms`, or as soon as `signal` aborts. Never rejects. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = () => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = clock.after(ms, wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Waits for `work`, or until `signal` aborts. */
export function unlessAborted(work: Promise<unknown>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const end = () => resolve();
    if (signal.aborted) end();
    signal.addEventListener('abort', end);
    work.then(end, reject).finally(() => signal.removeEventListener('abort', end));
  });
}

/** Waits for `work` for at most `ms`, leaves no timer behind, and says whether it finished. */
export function finishesWithin(clock: Clock, ms: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => resolve(false));
    work.then(() => resolve(true), reject).finally(cancel);
  });
}

/** Settles as `work` does, or fails after `ms` with the error that `late` makes. Leaves no timer behind. */
export async function within<Result>(
  clock: Clock,
  ms: number,
  work: Promise<Result>,
  late: () => Error,
): Promise<Result> {
  if (await finishesWithin(clock, ms, work)) return work;
  throw late();
}
