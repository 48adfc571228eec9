/** What went wrong, as a stable string to match on. Wording may improve; codes stay. */
export type StreamBusErrorCode =
  | 'INVALID_CONFIG'
  | 'INVALID_EVENT'
  | 'UNKNOWN_EVENT'
  | 'EVENT_TOO_LARGE'
  | 'VERSION_CONFLICT'
  | 'DUPLICATE_CONFLICT'
  | 'INVALID_RANGE'
  | 'HISTORY_TRIMMED'
  | 'NOT_FOUND'
  | 'TIMEOUT'
  | 'REDIS_UNAVAILABLE'
  | 'REDIS_BEHIND'
  | 'ARCHIVE_UNAVAILABLE'
  | 'KEYS_UNAVAILABLE'
  | 'TRANSACTION_ABORTED'
  | 'APPLY_FAILED'
  | 'CANCELLED'
  | 'CLOSED';

/** Tells apart the causes of one error code. Later releases may add reasons, but will keep the existing ones. */
export type StreamBusErrorReason = ConfigReason | UnavailableReason | 'stored';

type ConfigReason =
  | 'bad-option'
  | 'bad-wiring'
  | 'contradicts-record'
  | 'newer-format'
  | 'older-format'
  | 'tables-outdated'
  | 'unsupported-server'
  | 'refused-by-redis'
  | 'not-available'
  | 'in-use'
  | 'topic-moved';

type UnavailableReason = 'unreachable' | 'out-of-memory' | 'command-failed' | 'overloaded';

interface ErrorDetails {
  cause?: unknown;
  reason?: StreamBusErrorReason;
  key?: string;
  expected?: number;
  actual?: number;
  path?: string;
}

/** Every error that the library raises. The message names the cause and the remedy, never a payload or a password. */
export class StreamBusError extends Error {
  override readonly name = 'StreamBusError';
  /** With `INVALID_CONFIG`, `INVALID_EVENT` and some outages: the specific cause, such as `'bad-option'`. */
  declare readonly reason?: StreamBusErrorReason;
  /** With `VERSION_CONFLICT`: the key that has changed. */
  declare readonly key?: string;
  /** With `VERSION_CONFLICT`: the version that the caller expected. */
  declare readonly expected?: number;
  /** With `VERSION_CONFLICT`: the version that the key has. */
  declare readonly actual?: number;
  /**
   * With `INVALID_EVENT`: the first invalid property, such as `lines[2].quantity`. With the reason `'bad-option'`: the
   * option that has an invalid value.
   */
  declare readonly path?: string;

  constructor(
    /** The stable error code. Match on this, not on the message. */
    readonly code: StreamBusErrorCode,
    message: string,
    { cause, ...values }: ErrorDetails = {},
  ) {
    super(message, cause === undefined ? undefined : { cause });
    Object.assign(this, values);
  }
}

/** Throw this from a handler when a retry cannot help: the event goes to the dead letters at once. */
export class PermanentError extends Error {
  override name = 'PermanentError';
}

export function configError(
  reason: ConfigReason,
  message: string,
  details: Pick<ErrorDetails, 'cause' | 'path'> = {},
): StreamBusError {
  return new StreamBusError('INVALID_CONFIG', message, { reason, ...details });
}

export function closedError(): StreamBusError {
  return new StreamBusError('CLOSED', 'The bus is closed. Finish this work before the application shuts down.');
}

/** A copy of the error with a new message. */
export function reworded(error: StreamBusError, message: string): StreamBusError {
  const { code, cause, reason, path, key, expected, actual } = error;
  const stated = Object.entries({ reason, path, key, expected, actual }).filter(([, value]) => value !== undefined);
  return new StreamBusError(code, message, { cause, ...Object.fromEntries(stated) });
}

export function hasCode(error: unknown, ...codes: StreamBusErrorCode[]): error is StreamBusError {
  return error instanceof StreamBusError && codes.includes(error.code);
}

/** Whether the error is transient, so a retry may succeed. Unless Redis answered, the call may have been applied. */
export function isPassing(error: unknown): boolean {
  return (
    hasCode(error, 'REDIS_UNAVAILABLE', 'REDIS_BEHIND', 'ARCHIVE_UNAVAILABLE') &&
    error.reason !== 'out-of-memory' &&
    error.reason !== 'command-failed'
  );
}

/** Whether a call failed because a server was unavailable or too slow. The call may still have been applied. */
export function isOutage(error: unknown): error is StreamBusError {
  return hasCode(error, 'TIMEOUT', 'REDIS_UNAVAILABLE', 'REDIS_BEHIND', 'ARCHIVE_UNAVAILABLE');
}

/** Users' text in a message: quoted, shortened, and with control characters escaped. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}…` : text);
}
