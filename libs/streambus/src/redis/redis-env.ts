import type { Env } from '../core/env.js';
import type { Timing } from '../core/time/timing.js';
import type { Connection } from './connection/connection.js';
import type { Connections } from './connection/connections.js';

import type { Registry } from './namespace/registry.js';
import type { Topics } from './namespace/topics.js';

/** How one bus reaches its namespace in Redis. */
export interface RedisEnv extends Env {
  readonly namespace: string;
  /** For commands that do not block. */
  readonly redis: Connection;

  readonly connections: Connections;
  readonly registry: Registry;
  readonly topics: Topics;
  readonly timing: Timing;
}
