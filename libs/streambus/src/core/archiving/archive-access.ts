import { type Clock, within } from '../time/clock.js';
import { closedError, configError, hasCode, StreamBusError } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import type { StreamRef } from '../log/log.js';
import { compareIds } from '../log/stream-id.js';
import type { Archive, ArchiveStore, AsOf } from './ports.js';

/** After a call has got no answer, others fail at once for this long, so that they hold nothing else up. */
const SILENT_PAUSE_MS = 1_000;

/** Access to a bus's archive, if it has one. Every call has a time limit, and fails only with a `StreamBusError`. */
export class ArchiveAccess {
  private store: ArchiveStore | undefined;
  private prepared: Promise<void> | undefined;
  private silentUntil = -Infinity;
  private closed = false;

  /** `open` is called on first use, when the application's providers exist. */
  constructor(
    private readonly open: (() => Archive) | undefined,
    private readonly clock: Clock,
    private readonly patienceMs: number,
    /** For tools that only inspect: tables of an older version are not migrated. */
    private readonly inspects = false,
  ) {}

  get given(): boolean {
    return this.open !== undefined;
  }

  /** Fails with `ARCHIVE_UNAVAILABLE`, or with `INVALID_CONFIG` if there is no archive. */
  async ask<Result>(work: (store: ArchiveStore) => Promise<Result>, patienceMs = this.patienceMs): Promise<Result> {
    if (!this.open) {
      throw configError(
        'not-available',
        'This needs the archive. Give StreamBusModule the "archive" option, or the CLI --archive URL.',
      );
    }
    if (this.closed) throw closedError();
    const silent = () => unavailable('it does not answer');
    if (this.clock.now() < this.silentUntil) throw silent();
    const store = (this.store ??= this.open().store);
    try {
      return await within(
        this.clock,
        patienceMs,
        this.prepare(store).then(() => work(store)),
        () => {
          this.silentUntil = this.clock.now() + SILENT_PAUSE_MS;
          // After a failover every pooled connection may be dead, and each would need its own timeout to find out.
          store.disconnect();
          return silent();
        },
      );
    } catch (cause) {
      if (this.closed) throw closedError();
      throw cause instanceof StreamBusError ? cause : unavailable(describeFailure(cause).message, cause);
    }
  }

  /** Like `ask`, for a read that must have seen all of the stream that Redis has trimmed. */
  async read<Found>(
    stream: StreamRef,
    trimmedThrough: string,
    work: (store: ArchiveStore) => Promise<AsOf<Found>>,
    patienceMs?: number,
  ): Promise<AsOf<Found>> {
    const found = await this.ask(work, patienceMs);
    if (compareIds(found.through, trimmedThrough) < 0) throw archiveBehind(stream, found.through, trimmedThrough);
    return found;
  }

  /** Calls under way, and all later ones, fail with `CLOSED`. */
  close(): void {
    this.closed = true;
    this.store?.disconnect();
  }

  private prepare(store: ArchiveStore): Promise<void> {
    return (this.prepared ??= store.prepare(this.inspects).catch((error: unknown) => {
      this.prepared = undefined;
      throw error;
    }));
  }
}

export function archiveBehind(
  { name }: Pick<StreamRef, 'name'>,
  through: string,
  trimmedThrough: string,
): StreamBusError {
  return new StreamBusError(
    'HISTORY_TRIMMED',
    `The archive has "${name}" up to ${through}, but Redis has trimmed it up to ${trimmedThrough}. Postgres has gone back to a backup. Recover it further, or run "streambus accept-loss" to go on without the events in between.`,
  );
}

const UNAVAILABLE = 'The archive in Postgres is needed, and cannot be used';

/** Recognises an `ARCHIVE_UNAVAILABLE` error of which only the message was stored. */
export function tellsOfOutage(message: string): boolean {
  return message.includes(UNAVAILABLE);
}

export function unavailable(reason: string, cause?: unknown): StreamBusError {
  return new StreamBusError('ARCHIVE_UNAVAILABLE', `${UNAVAILABLE}: ${reason}. Try again once it is back.`, { cause });
}

export function redisBehind({ name }: Pick<StreamRef, 'name'>): StreamBusError {
  return new StreamBusError(
    'REDIS_BEHIND',
    `Redis is behind the archive of "${name}". A running pod restores it by itself; without one, run "streambus restore --archive URL".`,
  );
}

/** Resolves to undefined while the archive is down or lacks events. The loops report that, and Redis can serve much meanwhile. */
export function unlessAway<Result>(work: Promise<Result>): Promise<Result | undefined> {
  return work.catch((error: unknown) =>
    hasCode(error, 'ARCHIVE_UNAVAILABLE', 'HISTORY_TRIMMED') ? undefined : Promise.reject(error),
  );
}
