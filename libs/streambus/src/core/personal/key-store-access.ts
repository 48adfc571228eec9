import { closedError, StreamBusError } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import { type Clock, within } from '../time/clock.js';
import type { KeyStore } from './ports.js';

/** Access to one bus's key store. Every call ends in bounded time, and fails only with a `StreamBusError`. */
export class KeyStoreAccess {
  private store: KeyStore | undefined;
  private closed = false;

  /** `open` is called on first use, when the application's providers exist. */
  constructor(
    private readonly open: () => KeyStore,
    private readonly clock: Clock,
    private readonly patienceMs: number,
  ) {}

  async ask<Result>(work: (store: KeyStore) => Promise<Result>): Promise<Result> {
    if (this.closed) throw closedError();
    try {
      const store = (this.store ??= this.open());
      return await within(this.clock, this.patienceMs, work(store), () => {
        // After a failover every connection may be dead, and each would take a full timeout to find that out.
        store.disconnect?.();
        return keysUnavailable('it does not answer');
      });
    } catch (cause) {
      if (this.closed) throw closedError();
      throw cause instanceof StreamBusError ? cause : keysUnavailable(describeFailure(cause).message, cause);
    }
  }

  /** Calls under way, and all later ones, fail with `CLOSED`. */
  close(): void {
    this.closed = true;
    this.store?.disconnect?.();
  }
}

/** The store is away, so a retry may succeed. */
export function keysUnavailable(why: string, cause?: unknown): StreamBusError {
  const message = `The key store of personal data is needed, and cannot be used: ${why}. No data is treated as erased because of this. Bring it back.`;
  return new StreamBusError('KEYS_UNAVAILABLE', message, { cause, reason: 'unreachable' });
}

export function keyMissing(): StreamBusError {
  return new StreamBusError(
    'KEYS_UNAVAILABLE',
    'The key store of personal data has never had the key of this event, so it is another store or an older backup. No data is treated as erased because of this. Connect the right store.',
  );
}
