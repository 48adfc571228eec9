import type { Clock } from '../../core/time/clock.js';
import { isPassing } from '../../core/errors.js';
import { exchange, type ExchangeReply, type ExchangeRequest, type Policy } from './exchange.js';
import type { GroupSetup } from './group-setup.js';
import type { GroupStream } from './group-stream.js';
import { newProcessName } from '../../core/background/process-name.js';

export type ExchangeBody = Omit<ExchangeRequest, 'consumer' | 'sequence' | 'replaces'>;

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
  private replaces: string | undefined;
  private unanswered: ExchangeRequest | undefined;
  private setUp = true;

  constructor(
    private readonly target: GroupStream,
    private readonly policy: Policy,
    private readonly setup: GroupSetup,
    private readonly clock: Clock,
    /** Called when the name is given up, with all that it held. */
    private readonly onFenced: () => void,
  ) {}

  /** Redis has answered this name. Its first request fetches nothing, as a late copy of that one would revive the name. */
  get joined(): boolean {
    return this.sequence > (this.unanswered ? 1 : 0);
  }

  /** Redis may know this process under some name. */
  get known(): boolean {
    return this.sequence > 0 || this.replaces !== undefined;
  }

  /** Redis may have given it entries, if only in a reply that was lost. */
  get mayHold(): boolean {
    return this.joined || this.replaces !== undefined;
  }

  get inDoubt(): boolean {
    return this.unanswered !== undefined;
  }

  /** Sends the unanswered request again, or else a new one. Undefined if there is no answer yet, or the name was fenced. */
  async exchange(compose: () => ExchangeBody): Promise<(ExchangeReply & { request: ExchangeBody }) | undefined> {
    try {
      if (!this.setUp) await this.setup.ensure();
      while (this.setup.isInDoubt) await this.setup.ensure();
      this.setUp = true;
      const request = (this.unanswered ??= {
        ...compose(),
        consumer: this.name,
        replaces: this.replaces,
        sequence: ++this.sequence,
      });
      const sentAt = this.clock.now();
      const reply = await exchange(this.target, this.policy, request, this.clock);
      const { outcome } = reply.status;
      if (outcome === 'no-group') this.setUp = false;
      // A resend of `leave` finds the name gone, as was asked.
      else if (outcome === 'fenced' && !request.leave) this.giveUpName();
      else {
        this.unanswered = this.replaces = undefined;
        this.leaseEndsAt = sentAt + this.policy.leaseMs;
        return { ...reply, request };
      }
      return undefined;
    } catch (error) {
      this.failedAt = this.clock.now();
      // On a Cluster the next server is reached without a new link.
      this.setup.doubt();
      // The next server may not have the offered entries.
      if (this.unanswered) this.unanswered.offer = undefined;
      // A script that failed may have been applied in part, so it cannot be sent again.
      if (!isPassing(error) && this.unanswered) this.giveUpName();
      throw error;
    }
  }

  private giveUpName(): void {
    // A name that never got an answer holds nothing, and its predecessor has yet to be replaced.
    this.replaces ??= this.name;
    this.name = newProcessName();
    this.sequence = 0;
    this.unanswered = undefined;
    this.setUp = false;
    this.onFenced();
  }
}
