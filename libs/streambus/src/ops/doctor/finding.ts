export const CHECKS = [
  'eviction',
  'persistence',
  'memory',
  'xnack',
  'consumers',
  'dead-letters',
  'projections',
  'history',
  'retention',
  'schedules',
  'sagas',
  'version',
  'foreign-entries',
  'archive',
  'backwards',
  'services',
  'keys',
] as const;

/** Among findings of one level, the worst first. */
export const CAUSES = [
  'redis-behind',
  'reader-ahead',
  'archive-down',
  'archive-fault',
  'keys-down',
  'lost',
  'removed-outside',
  'foreign-entries',
  'server',
  'stalled',
  'no-consumer',
  'breaker-open',
  'failing',
  'waits-for-archive',
  'paused',
  'behind',
  'unknown-type',
  'job-abandoned',
  'saga-stuck',
  'dead-letters',
  'saga-overdue',
  'recurring',
  'schedule-overdue',
  'schedule-refused',
  'archive-lag',
  'shared-group',
  'skipped',
  'invalid',
  'retention',
  'backing-off',
  'rate-limited',
  'empty',
  'not-checked',
  'none',
] as const;

/** The outcome of one check, for one server, topic, group or projection. */
export interface Finding {
  /** What was looked at. `streambus doctor --accept` takes these names. */
  check: (typeof CHECKS)[number];
  /** `'danger'`: events may be or were lost. `'warning'`: work is held up. `'unknown'`: the check could not run. */
  level: 'ok' | 'unknown' | 'warning' | 'danger';
  /** What is wrong, as a name for scripts and alerts. */
  cause: (typeof CAUSES)[number];
  /** Absent if it is about a server, or the whole namespace. */
  about?: { kind: 'group' | 'projection' | 'topic' | 'saga' | 'recurring'; name: string };
  /** What was found, for people to read. The wording may change. */
  message: string;
  /** When the problem began, as an ISO time. Absent if that is not recorded. */
  since?: string;
  /** The consequence, if the message does not state it. */
  risk?: string;
  /** What to do. Absent at level `'ok'`. */
  remedy?: string;
  /** The remedy as the dashboard words it, without CLI commands. */
  pageRemedy?: string;
}

export function allClear(check: Finding['check'], message: string): Finding {
  return { check, level: 'ok', cause: 'none', message };
}
