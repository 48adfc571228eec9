export const AUDIT_TOPIC = 'streambus.audit';
export const [BEGUN, ENDED] = ['change.begun', 'change.ended'];

/** Who makes a change, and why. @inline */
export interface Actor {
  /** Any name for the person or program, of at most 200 characters. */
  user?: string | undefined;
  /** At most 1,000 characters. The reason is kept permanently, so leave personal data out. */
  reason?: string | undefined;
}

export type Via = 'api' | 'cli' | 'dashboard';

/** One change by an operator. */
export interface AuditRecord {
  /** A random ID, shared by the change's `change.begun` and `change.ended` events. */
  id: string;
  /** When the change began, as an ISO time. */
  at: string;
  /** Who made the change, or null if no name was given. */
  user: string | null;
  /** Why the change was made, or null if no reason was given. */
  reason: string | null;
  via: 'api' | 'cli' | 'dashboard';
  /** The machine on which the change was made. */
  host: string;
  /** The method of `BusAdmin`, such as `skip` or `projections.rebuild`. */
  action: string;
  /** Such as `group billing`, `projection revenue`, `topic orders`, `schedules` or `namespace`. A saga counts as its group. */
  target: string;
  /** What else was asked for, such as a range, a filter or an ID. */
  details: Record<string, unknown>;
  /**
   * `'unknown'` means that the change is still running, or that its process or a server went away, so it may have been
   * made. A `'failed'` change may have been made in part.
   */
  outcome: 'done' | 'failed' | 'unknown';
  /** How many items were changed, if they can be counted. */
  count?: number;
  /** The first 1,000 events affected, as `topic[:partition]/id`. */
  events?: string[];
  /** The error code, if the change failed. */
  error?: string;
}
