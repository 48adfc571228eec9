import { Loop } from '../../core/background/loop.js';
import type { Env } from '../../core/env.js';
import type { Policy } from './exchange.js';
import type { GroupStream } from './group-stream.js';
import type { Report, Reporter } from './report.js';
import type { Membership } from './membership.js';

const LONGEST_INTERVAL_MS = 10_000;

interface RecoverReply extends Report {
  cursor?: string;
  since?: number;
  nextExpiryInMs?: number;
}

/** Renews a consumer's entries, and takes back those of consumers that have fallen silent. */
export class Recovery {
  readonly loop: Loop;
  private failedAt = -Infinity;

  constructor(
    private readonly target: GroupStream,
    private readonly policy: Policy,
    private readonly consumer: Membership,
    private readonly reporter: Reporter,
    /** Called when entries may have become due. */
    private readonly ring: () => void,
    private readonly env: Required<Env>,
  ) {
    this.loop = new Loop('Recovering events', (stopping) => this.runOnce(stopping), env);
  }

  async runOnce(stopping?: AbortSignal): Promise<number> {
    const { clock, timing } = this.env;
    const { leaseMs, attempts, hold, announces } = this.policy;
    if (this.loop.failureLog.failures > 0) this.failedAt = clock.now();
    const graceLeftMs = Math.max(this.failedAt, this.consumer.failedAt) + timing.reconnectGraceMs - clock.now();
    let reply: RecoverReply = { cursor: '0-0' };
    while (reply.cursor && !stopping?.aborted) {
      const request = {
        consumer: this.consumer.name,
        leaseMs,
        attempts,
        hold,
        announces,
        cursor: reply.cursor,
        since: reply.since,
        reclaim: graceLeftMs <= 0,
      };
      reply = await this.target.json<RecoverReply>('consuming/recover', request);
      this.reporter.report(reply);
      if (reply.notices) this.ring();
    }
    return Math.min(
      leaseMs / 3,
      LONGEST_INTERVAL_MS,
      reply.nextExpiryInMs ?? Infinity,
      graceLeftMs > 0 ? graceLeftMs : Infinity,
    );
  }
}
