import { type Backoff, RECONNECT_BACKOFF } from './backoff.js';

/** Internal timeouts and intervals, which applications cannot set. Tests shorten them with `SETTINGS_OVERRIDE`. */
export interface Timing {
  /** A server that owes a reply and sends nothing for this long counts as gone: a half-open socket never says so itself. */
  readonly silenceMs: number;
  readonly connectTimeoutMs: number;
  readonly reconnectBackoff: Backoff;
  /** After a Redis outage every consumer looks silent. This exceeds the longest backoff, so live ones can reconnect. */
  readonly reconnectGraceMs: number;
  /** How long an idle consumer blocks in one read. */
  readonly doorbellBlockMs: number;
  /** How long an idle projection or observer blocks in one read. */
  readonly watchBlockMs: number;
  /** The longest that an idle consumer goes without an exchange. */
  readonly consumerHeartbeatMs: number;
  readonly subscriptionHeartbeatMs: number;
  /** How often the topics' records are read, which is also how a process that is idle notices an outage. */
  readonly registryPollMs: number;
  /** How often archived streams are compared with the archive, and how often their groups are saved there. */
  readonly archivePollMs: number;
  readonly groupSaveMs: number;
  /** How long a process uses cached encryption keys without checking for erasures. All processes must agree on it. */
  readonly keyTrustMs: number;
  /** Between two points of the dashboard's charts. */
  readonly sampleMs: number;
}

export const DEFAULT_TIMING: Timing = {
  silenceMs: 5_000,
  connectTimeoutMs: 5_000,
  reconnectBackoff: RECONNECT_BACKOFF,
  reconnectGraceMs: 4_000,
  doorbellBlockMs: 3_000,
  watchBlockMs: 5_000,
  consumerHeartbeatMs: 5_000,
  subscriptionHeartbeatMs: 2_000,
  registryPollMs: 2_000,
  archivePollMs: 250,
  groupSaveMs: 1_000,
  keyTrustMs: 1_000,
  sampleMs: 60_000,
};
