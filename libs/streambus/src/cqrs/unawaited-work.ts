import { AsyncLocalStorage } from 'node:async_hooks';

interface Ends {
  open: boolean;
  work: Promise<void>[];
  failures: unknown[];
}

/** Work that a handler begins and need not await, such as `aggregate.commit()`, but that its event must wait for. */
export class UnawaitedWork {
  private readonly current = new AsyncLocalStorage<Ends>();

  /** `report` gets a failure that no event waits for. */
  constructor(private readonly report: (cause: object | string, error: unknown) => void) {}

  /** Runs `handle` and waits for all that was added meanwhile. Fails with the first failure. */
  async tie(handle: () => unknown): Promise<void> {
    const ends: Ends = { open: true, work: [], failures: [] };
    try {
      await this.current.run(ends, handle);
    } finally {
      // The list may grow while it is awaited.
      for (const work of ends.work) await work;
      ends.open = false;
    }
    if (ends.failures.length > 0) throw ends.failures[0];
  }

  /** `cause` is the event, the command or the saga's name that the work is about. Its failure never becomes an unhandled rejection. */
  add(cause: object | string, work: Promise<unknown>): void {
    const current = this.current.getStore();
    const ends = current?.open ? current : undefined;
    const settled = work.then(
      () => {},
      (error: unknown) => (ends ? void ends.failures.push(error) : this.report(cause, error)),
    );
    ends?.work.push(settled);
  }
}
