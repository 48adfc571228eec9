import type { Logger } from 'pino';
import type { StreamEntry } from '../../core/events/entry.js';
import { Loop } from '../../core/loop.js';
import { compareIds } from '../../core/stream-id.js';
import type { BusEnv } from '../bus-env.js';
import type { Connection } from '../connection.js';
import type { GroupStream } from './group-stream.js';

/**
 * Tells an idle consumer that there is something to fetch. It blocks in a plain XREAD, which takes nothing: so a reply that
 * is lost, or a read that outlives the shutdown, costs no entry.
 */
export class Doorbell {
  private readonly connection: Connection;
  private readonly loop: Loop;
  private readonly blockMs: number;
  private cursor = '0-0';
  private wakeId = '0-0';
  private listening: 'no' | 'wake-ups' | 'all' = 'no';

  constructor(
    private readonly target: GroupStream,
    env: BusEnv,
    logger: Logger,
    private readonly ring: () => void,
  ) {
    const { clock, timing } = env;
    this.blockMs = timing.doorbellBlockMs;
    this.connection = env.connections.open({ blockMs: this.blockMs });
    this.loop = new Loop('Waiting for events', () => this.runOnce(), { logger, clock, timing });
  }

  /** Rings once, for the first entry or wake-up after these. */
  listen(after: { cursor: string; wakeId: string }, what: 'wake-ups' | 'all'): void {
    // The group may have been moved on from outside, past the cursor that exchanges record.
    if (compareIds(after.cursor, this.cursor) > 0) this.cursor = after.cursor;
    this.wakeId = after.wakeId;
    this.listening = what;
    this.loop.start();
    this.loop.wake();
  }

  /** Forgets its place, as the stream may be another by now. */
  reset(): void {
    this.cursor = '0-0';
  }

  async stop(): Promise<void> {
    const stopped = this.loop.stop();
    this.connection.close();
    await stopped;
  }

  private async runOnce(): Promise<number> {
    if (this.listening === 'no') return Infinity;
    const { keys, stream } = this.target;
    const places =
      this.listening === 'all' ? [stream.key, keys.wake, this.cursor, this.wakeId] : [keys.wake, this.wakeId];
    const reply = await this.connection.call<[key: string, entries: StreamEntry[]][] | null>(
      'XREAD',
      'COUNT',
      1,
      'BLOCK',
      this.blockMs,
      'STREAMS',
      ...places,
    );
    let news = false;
    for (const [key, [entry]] of reply ?? []) {
      // An exchange may have dealt with it while this read was blocked.
      const place = key === keys.wake ? 'wakeId' : 'cursor';
      if (compareIds(entry![0], this[place]) <= 0) continue;
      this[place] = entry![0];
      news = true;
    }
    if (news) {
      this.listening = 'no';
      this.ring();
    }
    return 0;
  }
}
