import type { Env } from '../../env.js';
import type { Outcome } from '../delivery.js';
import type { GroupDefinition } from '../group-definition.js';
import { weightOf } from '../priority.js';
import type { Run } from '../run.js';
import { Breaker } from './breaker.js';
import { PermitSource } from './permit-source.js';
import type { FlowStore } from './ports.js';
import { RateLimiter } from './rate-limiter.js';
import { paceOf, TenantLimiter, type Turn } from './tenant-limiter.js';

/** How long an event is postponed when it was refused as the probe, so that another key is tried. */
const PASSED_OVER_MS = 100;

/** What the flow allows a consumer, by its process's clock. */
export interface Allowance {
  /** Nothing may start before this time, because the group is backing off or its breaker is open. */
  heldUntil: number;
  /** The breaker, open or recovering, allows no more concurrent runs. */
  full: boolean;
}

/** Permission for one run to call its handler. */
export interface Ticket {
  /** The handler is being called. */
  started(): void;
  /** Returns true if the failure is blamed on an outage, and so costs no attempt. Never rejects. */
  failed(error: string, isLast: boolean): Promise<boolean>;
  /** Always comes last. Never rejects. */
  ended(succeeded: boolean): Promise<void>;
}

/** A group's rate limit, breaker and backing off, in one process. */
export class Flow implements Allowance {
  /** By topic. Empty unless the limit is per tenant or key, and otherwise `limiter` keeps it. */
  readonly tenants = new Map<string, TenantLimiter>();
  private readonly limiter: RateLimiter | undefined;
  private readonly breaker: Breaker | undefined;
  private backOffUntil = 0;
  private running = 0;

  constructor(
    { options: { rateLimit, breaker, priority }, handlers }: GroupDefinition,
    private readonly store: FlowStore,
    private readonly env: Env,
    onChange: () => void,
  ) {
    const source = rateLimit && new PermitSource(rateLimit, store, env);
    if (rateLimit?.by === 'group') this.limiter = new RateLimiter(source!, env);
    else if (rateLimit) {
      const lead = paceOf(rateLimit).size;
      for (const topic of handlers.keys()) {
        const share = priority && { topic, weight: weightOf(topic, priority), strict: priority.strict === true, lead };
        this.tenants.set(topic, new TenantLimiter(source!, share, env));
      }
    }
    this.breaker = breaker && new Breaker(breaker, store, env, onChange);
  }

  /** Whether runs need a ticket. */
  get guards(): boolean {
    return this.limiter !== undefined || this.tenants.size > 0 || this.breaker !== undefined;
  }

  get heldUntil(): number {
    return Math.max(this.backOffUntil, this.breaker?.shutUntil ?? 0);
  }

  get full(): boolean {
    return this.breaker !== undefined && this.running >= this.breaker.slots;
  }

  /** How many probes there have been, while the breaker is open. */
  get probes(): number | undefined {
    return this.breaker?.open?.probes;
  }

  get isRecovering(): boolean {
    return this.breaker?.isRecovering === true;
  }

  start(): void {
    this.breaker?.loop.start();
    for (const { loop } of this.tenants.values()) loop.start();
  }

  async stop(): Promise<void> {
    await Promise.all([this.limiter, ...this.tenants.values(), this.breaker?.loop].map(async (part) => part?.stop()));
  }

  /** Notes that a stream delivers nothing for the next `heldMs`. */
  heard(heldMs: number): void {
    this.backOffUntil = Math.max(this.backOffUntil, this.env.clock.now() + heldMs);
    this.breaker?.loop.wake();
  }

  /** Never rejects: if Redis is away, only this process holds back. */
  async backOff({ logger, causationId }: Run, ms: number): Promise<void> {
    if (this.env.clock.now() >= this.backOffUntil) logger.warn({ forMs: ms }, 'The group is backing off');
    this.heard(ms);
    await this.store.hold(ms, `The handler of ${causationId} called backOff`).catch(() => {});
  }

  /** Waits until the run may call its handler, or else gives the outcome with which it goes back. */
  async takeTicket(run: Run, mayProceed: () => boolean, turn?: Turn): Promise<Ticket | Outcome> {
    const { limiter, breaker } = this;
    const wanted = () => !run.interruption && mayProceed();
    const key = run.key ?? run.causationId;
    this.running++;
    const taking = turn ? this.tenants.get(run.topic)!.take(turn) : limiter?.take(wanted);
    const taken = taking instanceof Promise ? await taking : taking;
    let permit = typeof taken === 'function' ? taken : undefined;
    const release = (used: boolean) => {
      permit?.(used);
      permit = undefined;
    };
    const refuse = (wait: Outcome): Outcome => {
      release(false);
      this.running--;
      return run.interruption === 'cancelled' ? { outcome: 'cancelled' } : wait;
    };
    if (typeof taken === 'object') return refuse(taken);
    if (!wanted()) return refuse({ outcome: 'wait', delayMs: 0 });
    const isProbe = breaker?.open !== undefined;
    if (isProbe && !((await breaker.probe(key).catch(() => false)) && !run.interruption))
      return refuse({ outcome: 'wait', delayMs: PASSED_OVER_MS });
    let tried = false;
    return {
      started: () => {
        tried = true;
        release(true);
      },
      failed: async (error, isLast) => {
        tried = true;
        // If Redis does not answer, assume an outage, so that the event loses no attempt.
        return (await breaker?.noteFailure(key, run.causationId, error, isLast).catch(() => true)) ?? false;
      },
      ended: async (succeeded) => {
        release(false);
        if (succeeded) await breaker?.noteSuccess(isProbe).catch(() => {});
        else if (isProbe && !tried) await breaker.returnProbe().catch(() => {});
        this.running--;
      },
    };
  }
}
