import type { Clock } from '../../core/time/clock.js';
import { isPassing } from '../../core/errors.js';
import { exchange, type ExchangeReply, type ExchangeRequest, type Policy } from './exchange.js';
import type { GroupSetup } from './group-setup.js';
import type { GroupStream } from './group-stream.js';
import { newProcessName } from '../../core/background/process-name.js';
import { type Report, Reporter } from './report.js';

export type ExchangeBody = Omit<ExchangeRequest, 'consumer' | 'sequence'> & {
  /** After the exchange, hand back whatever is still held, and remove this consumer. */
  leave?: boolean;
};

/**
 * A process's place in a group, under one consumer name at a time. Redis takes a name's requests only in sequence, and none
 * once it has evicted the name. So an answered request proves that the consumer still holds all that it was given.
 */
export class Membership {
  name = newProcessName();
  /** Until then, by this process's clock, nobody else can have been given its entries. */
  leaseEndsAt = -Infinity;
  failedAt = -Infinity;
  private sequence = 0;
  /** This process's former consumer name, whose entries are handed back without counting an attempt. */
  private replaces: string | undefined;
  private unanswered: (ExchangeRequest & ExchangeBody) | undefined;
  private setUp = true;

  constructor(
    private readonly target: GroupStream,
    private readonly policy: Policy,
    private readonly setup: GroupSetup,
    private readonly clock: Clock,
    private readonly reporter: Reporter,
    /** Called when the name is given up, with all that it held. */
    private readonly onFenced: () => void,
  ) {}

  /**
   * Redis has answered under this name. The first request fetches nothing, since a delayed copy of it could revive an
   * evicted name.
   */
  get joined(): boolean {
    return this.sequence > (this.unanswered ? 1 : 0);
  }

  /** Redis may know this process under some name. */
  get known(): boolean {
    return this.sequence > 0 || this.replaces !== undefined;
  }

  /** Redis may have given this process entries, if only in a reply that was lost. */
  get mayHold(): boolean {
    return this.joined || this.replaces !== undefined;
  }

  get inDoubt(): boolean {
    return this.unanswered !== undefined;
  }

  /** The next request is not a resend, and the group need not be set up first. */
  get isReady(): boolean {
    return this.joined && !this.inDoubt && this.setUp && !this.setup.isInDoubt;
  }

  /** Sends the unanswered request again, or else a new one. Undefined if there is no answer yet, or the name was fenced. */
  async exchange(compose: () => ExchangeBody): Promise<(ExchangeReply & { request: ExchangeBody }) | undefined> {
    try {
      if (!this.setUp) await this.setup.ensure();
      while (this.setup.isInDoubt) await this.setup.ensure();
      this.setUp = true;
      if (this.replaces !== undefined && !(await this.end(this.replaces))) return undefined;
      this.replaces = undefined;
      const request = (this.unanswered ??= {
        ...compose(),
        consumer: this.name,
        sequence: ++this.sequence,
      });
      const sentAt = this.clock.now();
      // Redis cannot fence a new name, so the request that joins asks whether it has gone back since the set-up.
      if (request.sequence === 1) request.revision = this.setup.revision;
      const reply = await exchange(this.target, this.policy, request, this.clock);
      const { outcome } = reply.status;
      if (outcome === 'no-group') this.setUp = false;
      // A resend of `leave` finds the name gone, as was asked.
      else if (outcome === 'fenced' && !request.leave) this.giveUpName();
      else if (!request.leave || (await this.end(this.name))) {
        this.unanswered = undefined;
        this.leaseEndsAt = sentAt + this.policy.leaseMs;
        return { ...reply, request };
      }
      return undefined;
    } catch (error) {
      this.noteFailure();
      // The next server may not have the offered entries.
      if (this.unanswered) this.unanswered.offer = undefined;
      // A script that failed may have been applied in part, so it cannot be sent again.
      if (!isPassing(error) && this.unanswered) this.giveUpName();
      throw error;
    }
  }

  /** A call has failed, so Redis may be away. */
  noteFailure(): void {
    this.failedAt = this.clock.now();
    // On a Cluster the next server is reached without a new link.
    this.setup.doubt();
  }

  /** False if the group must be created first. */
  private async end(consumer: string): Promise<boolean> {
    const reply = await this.target.json<Report & { missing?: true }>('consuming/leave', { consumer });
    this.reporter.report(reply);
    return (this.setUp = !reply.missing);
  }

  private giveUpName(): void {
    this.replaces = this.name;
    this.name = newProcessName();
    this.sequence = 0;
    this.unanswered = undefined;
    this.setUp = false;
    this.onFenced();
  }
}
