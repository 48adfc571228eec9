export const AUDIT_TOPIC = 'streambus.audit';
export const [BEGUN, ENDED] = ['change.begun', 'change.ended'];

/** Who makes a change, and why. @inline */
export interface Actor {
  /** Any name for the person or program, of at most 200 characters. */
  user?: string | undefined;
  /** At most 1,000 characters. It is kept for good, so leave personal data out. */
  reason?: string | undefined;
}

export type Via = 'api' | 'cli' | 'dashboard';

/** One change by an operator. */
export interface AuditRecord {
  /** Random. Both events of the change have it. */
  id: string;
  /** When it began, as an ISO time. */
  at: string;
  /** Null unless it was given. */
  user: string | null;
  /** As for `user`. */
  reason: string | null;
  via: 'api' | 'cli' | 'dashboard';
  /** The machine on which it was made. */
  host: string;
  /** The method of `BusAdmin`, such as `skip` or `projections.rebuild`. */
  action: string;
  /** Such as `group billing`, `projection revenue`, `topic orders`, `schedules` or `namespace`. A saga counts as its group. */
  target: string;
  /** What else was asked for, such as a range, a filter or an ID. */
  details: Record<string, unknown>;
  /** `'unknown'`: it is under way, or its process or a server went away, so it may have been made. A failed one may have been made in part. */
  outcome: 'done' | 'failed' | 'unknown';
  /** How many things it changed, if they can be counted. */
  count?: number;
  /** The first 1,000 events that it acted on, as `topic[:partition]/id`. */
  events?: string[];
  /** The code of the error with which it failed. */
  error?: string;
}
