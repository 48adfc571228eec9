import type { Logger } from 'pino';
import type { Clock } from '../time/clock.js';

const WINDOW_MS = 30_000;
const LINES_PER_WINDOW = 10;

/** Logs errors that can recur with every event: at most ten in 30 seconds. The next line says how many were dropped. */
export class SparseLog {
  private windowEnd = -Infinity;
  private lines = 0;
  private unlogged = 0;

  constructor(
    private readonly logger: Logger,
    private readonly clock: Clock,
  ) {}

  error(fields: object, message: string): void {
    if (this.clock.now() >= this.windowEnd) [this.windowEnd, this.lines] = [this.clock.now() + WINDOW_MS, 0];
    if (++this.lines > LINES_PER_WINDOW) {
      this.unlogged++;
      return;
    }
    this.logger.error({ ...fields, unlogged: this.unlogged || undefined }, message);
    this.unlogged = 0;
  }
}
