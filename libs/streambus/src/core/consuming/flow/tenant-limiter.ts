import { LRUCache } from 'lru-cache';
import { Loop } from '../../background/loop.js';
import { ShortLivedMap } from '../../collections/short-lived-map.js';
import type { Env } from '../../env.js';
import type { RateLimit } from '../group-options.js';
import { FRESH_MS, type PermitSource } from './permit-source.js';
import type { Granted, NoPermit, Permit, PermitRequest, TopicShare } from './ports.js';

/** A tenant that is at its limit is looked at again this soon, since a deploy may raise the limit. */
const LONGEST_DELAY_MS = 15_000;
const RETRY_MS = 250;
/** For this long after a tenant has had room again, its new events still go behind those that have waited. */
const CROWDED_MS = 1_000;
/** How long reports of used permits wait to be sent together with a request. */
const LINGER_MS = 10;
const TENANTS_A_CALL = 500;
const STEP_MS = 50;

export interface Pace {
  size: number;
  everyMs: number;
}

/** A tenant's queue is released in small steps, slightly faster than the limit, so that the limit sets the rate. */
export function paceOf({ max, perMs }: RateLimit): Pace {
  const size = Math.min(max, Math.ceil((max * STEP_MS) / perMs));
  return { size, everyMs: Math.min(STEP_MS, (0.9 * size * perMs) / max) };
}

/** Whose limit an event counts towards, and whether it has been waiting in Redis. */
export interface Turn {
  tenant: string;
  waited: boolean;
}

interface Request extends PermitRequest {
  tenant: string;
  /** Runs that wait for this request's answer. `want` is at least their number. */
  waiters: ((answer: Permit | NoPermit) => void)[];
}

/**
 * Gets one topic's permits under a limit per tenant. No run waits for the limit: its event joins the tenant's queue in Redis, and
 * other tenants' events pass it. Permits are requested at fetch time, so that a whole batch shares one call.
 */
export class TenantLimiter {
  readonly loop: Loop;
  /** By tenant: permits that no run has taken yet, the oldest first. */
  private readonly spare = new ShortLivedMap<string, { name: string; until: number }[]>();
  /** By tenant: when it is worth asking again. */
  private readonly held = new LRUCache<string, number>({ max: 10_000 });
  private next = new Map<string, Request>();
  private sent = new Map<string, Request>();
  private sendAt = Infinity;
  private sweepAt = 0;

  constructor(
    private readonly source: PermitSource,
    private readonly share: TopicShare | undefined,
    private readonly env: Env,
  ) {
    this.loop = new Loop('Keeping the rate limit', () => this.runOnce(), env);
  }

  /** A run will soon want a permit. */
  expect(turn: Turn): void {
    if (!this.refusal(turn)) this.requestFor(turn.tenant, 0).want++;
  }

  take(turn: Turn): Permit | NoPermit | Promise<Permit | NoPermit> {
    const { tenant } = turn;
    const spare = this.spare.get(tenant);
    const place = spare?.findIndex(({ until }) => until > this.env.clock.now()) ?? -1;
    if (place >= 0) {
      const { name } = spare!.splice(place, 1)[0]!;
      if (spare!.length === 0) this.spare.delete(tenant);
      return this.permit(tenant, name);
    }
    const sent = this.sent.get(tenant);
    if (sent && sent.want > sent.waiters.length) return new Promise((resolve) => sent.waiters.push(resolve));
    const refusal = this.refusal(turn);
    if (refusal) return refusal;
    const request = this.requestFor(tenant, 0);
    return new Promise((resolve) => (request.want = Math.max(request.want, request.waiters.push(resolve))));
  }

  /** Gives back the permits that it has not used. */
  async stop(): Promise<void> {
    await this.loop.stop();
    this.sweep(Infinity);
    for (const request of this.next.values()) {
      request.want = 0;
      for (const answer of request.waiters.splice(0)) answer({ outcome: 'wait' });
    }
    while (this.next.size > 0) await this.send().catch(() => this.next.clear());
  }

  async runOnce(): Promise<number> {
    const now = this.env.clock.now();
    if (now >= this.sweepAt) this.sweep(now);
    if (now < this.sendAt) return Math.min(this.sendAt, this.spare.size > 0 ? this.sweepAt : Infinity) - now;
    await this.send();
    return 0;
  }

  private async send(): Promise<void> {
    const all = [...this.next];
    [this.sent, this.next] = [new Map(all.slice(0, TENANTS_A_CALL)), new Map(all.slice(TENANTS_A_CALL))];
    if (this.next.size === 0) this.sendAt = Infinity;
    const [requests, until] = [[...this.sent.values()], this.env.clock.now() + FRESH_MS];
    try {
      const replies = await this.source.ask(requests, this.share);
      requests.forEach((request, place) => this.answer(request, replies[place]!, until));
    } catch (error) {
      for (const { waiters } of [...requests, ...this.next.values()])
        for (const answer of waiters.splice(0)) answer({ outcome: 'wait', delayMs: RETRY_MS });
      throw error;
    } finally {
      this.sent = new Map();
    }
  }

  private answer({ tenant, want, waiters }: Request, { permits, waitMs }: Granted, until: number): void {
    const delayMs = Math.min(waitMs, LONGEST_DELAY_MS);
    if (permits.length < want) this.held.set(tenant, this.env.clock.now() + delayMs);
    waiters.forEach((answer, place) =>
      answer(place < permits.length ? this.permit(tenant, permits[place]!) : inLine(tenant, delayMs)),
    );
    if (permits.length <= waiters.length) return;
    const left = permits.slice(waiters.length).map((name) => ({ name, until }));
    this.spare.set(tenant, this.spare.get(tenant)?.concat(left) ?? left);
  }

  /** The outcome that sends an event to its tenant's queue without asking Redis; undefined if it is worth asking. */
  private refusal({ tenant, waited }: Turn): NoPermit | undefined {
    const until = this.held.size > 0 ? this.held.get(tenant) : undefined;
    if (until === undefined) return undefined;
    const leftMs = until - this.env.clock.now();
    if (leftMs > 0) return inLine(tenant, Math.ceil(leftMs));
    if (leftMs > -CROWDED_MS) return waited ? undefined : inLine(tenant);
    this.held.delete(tenant);
    return undefined;
  }

  /** Losing the report is safe: the permit then only counts in the window for longer. */
  private permit(tenant: string, name: string): Permit {
    return (used) => {
      this.requestFor(tenant, LINGER_MS)[used ? 'used' : 'unused'].push(name);
      if (!used) this.held.delete(tenant);
    };
  }

  private sweep(now: number): void {
    for (const tenant of Array.from(this.spare.keys())) {
      const spare = this.spare.get(tenant)!;
      while (spare[0] && spare[0].until <= now) this.permit(tenant, spare.shift()!.name)(false);
      if (spare.length === 0) this.spare.delete(tenant);
    }
    this.sweepAt = now + FRESH_MS / 4;
  }

  /** The tenant's part of the next call, which is made within `withinMs`. */
  private requestFor(tenant: string, withinMs: number): Request {
    const sendAt = withinMs === 0 ? 0 : this.sendAt < Infinity ? this.sendAt : this.env.clock.now() + withinMs;
    if (sendAt < this.sendAt) {
      this.sendAt = sendAt;
      this.loop.wakeNextTurn();
    }
    let request = this.next.get(tenant);
    if (!request) this.next.set(tenant, (request = { tenant, want: 0, used: [], unused: [], waiters: [] }));
    return request;
  }
}

function inLine(tenant: string, delayMs?: number): NoPermit {
  return { outcome: 'wait', delayMs, tenant: JSON.stringify(tenant) };
}
