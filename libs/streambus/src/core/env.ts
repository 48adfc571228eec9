import type { Logger } from 'pino';
import type { Clock } from './time/clock.js';
import type { Log } from './log/log.js';
import type { PersonalData } from './personal/personal-data.js';
import type { Timing } from './time/timing.js';

/** What all background work needs. */
export interface Env {
  readonly logger: Logger;
  readonly clock: Clock;
  readonly timing?: Timing;
}

export interface LogEnv extends Env {
  readonly log: Log;
}

/** What a reader of events needs. */
export interface ReaderEnv extends LogEnv {
  readonly personal: PersonalData;
}
