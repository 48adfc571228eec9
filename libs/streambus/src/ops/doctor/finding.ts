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
] as const;

/** The outcome of one check, for one server, topic, group or projection. */
export interface Finding {
  /** What was looked at. `streambus doctor --accept` takes these names. */
  check: (typeof CHECKS)[number];
  /** `'danger'` can lose events, or has. `'warning'` holds work up. `'unknown'`: Redis would not say. */
  level: 'ok' | 'unknown' | 'warning' | 'danger';
  /** For people; its wording may change. */
  message: string;
  /** Absent at level `'ok'`. */
  remedy?: string;
}
