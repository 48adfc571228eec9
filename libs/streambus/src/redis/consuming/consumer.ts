import type { Logger } from 'pino';
import { type Condition, STALLED_AFTER_MS } from '../../core/activity.js';
import { Deference, DEFERENCE_WINDOW_MS } from '../../core/consuming/deference.js';
import type { Delivery, Outcome } from '../../core/consuming/delivery.js';
import type { Dispatcher, Source } from '../../core/consuming/dispatcher.js';
import type { Handler } from '../../core/consuming/group-definition.js';
import type { GroupOptions } from '../../core/consuming/group-options.js';
import { Holdings } from '../../core/consuming/holdings.js';
import { type Demand, NO_DEMAND, Prefetch } from '../../core/consuming/prefetch.js';
import type { Runner } from '../../core/consuming/runner.js';
import { Loop } from '../../core/loop.js';
import { Trouble } from '../../core/trouble.js';
import type { BusEnv } from '../bus-env.js';
import { Doorbell } from './doorbell.js';
import { type Exchanged, type ExchangeReply, hintsFor, policyOf } from './exchange.js';
import type { GroupSetup } from './group-setup.js';
import type { GroupStream } from './group-stream.js';
import { type Business, Membership } from './membership.js';
import { quarantine } from './quarantine.js';
import { Recovery } from './recovery.js';
import { Reporter } from './report.js';

/** A consumer with a backlog does not listen to the doorbell, so this is how soon it hears of a pause or a cancel. */
const BUSY_HEARTBEAT_MS = 250;
/** How often a consumer with queued entries asks itself whether to give some back. */
const TICK_MS = 50;
const REST_AFTER_NACK_MS = 100;

export interface ConsumerParts {
  env: BusEnv;
  logger: Logger;
  target: GroupStream;
  setup: GroupSetup;
  options: GroupOptions;
  handlers: ReadonlyMap<string, Handler>;
  runner: Runner;
  dispatcher: Dispatcher;
  busyStreams: () => number;
}

/** Feeds the dispatcher from one stream, by exchanges with Redis: one at a time, each settling and then fetching. */
export class Consumer implements Source {
  readonly topic: string;
  readonly holdings = new Holdings();
  private readonly deference = new Deference();
  private readonly loop: Loop;
  private readonly membership: Membership;
  private readonly prefetch: Prefetch;
  private readonly doorbell: Doorbell;
  private readonly recovery: Recovery;
  private readonly reporter: Reporter;
  private readonly halt: Trouble;
  private phase: 'running' | 'draining' | 'aborting' | 'leaving' | 'left' = 'running';
  private exchanging: Promise<void> | undefined;
  private onLeft: (() => void) | undefined;
  /** What the last exchange said. */
  private status: Exchanged | undefined;
  private hints: Business['hints'];
  /** A fetch may find something. */
  private more = true;
  private lastFetchGave = 0;
  /** There is news that no exchange composed so far has looked at. */
  private rung = false;
  private nudged = false;
  private heartbeatAt = 0;
  private dueAt = Infinity;
  private restUntil = 0;
  private suspect: string | undefined;

  constructor(private readonly parts: ConsumerParts) {
    const { env, logger, target, setup, options, runner, dispatcher } = parts;
    const policy = policyOf(options, target.stream.topic);
    const local = { logger, clock: env.clock, timing: env.timing };
    const ring = () => {
      this.rung = true;
      this.loop.wake();
    };
    this.topic = target.stream.topic.name;
    this.loop = new Loop('Consuming', () => this.runOnce(), local);
    this.halt = new Trouble('Reading on', logger, env.clock);
    this.membership = new Membership(target, policy, setup, env.clock, () => this.fenced());
    this.prefetch = new Prefetch(this.holdings, dispatcher, options.concurrency, parts.busyStreams);
    this.doorbell = new Doorbell(target, env, logger, ring);
    this.reporter = new Reporter(logger, runner.labels, env.probes);
    this.recovery = new Recovery(target, policy, this.membership, this.reporter, ring, local);
  }

  get ready(): boolean {
    if (!this.holdings.hasReady) return false;
    // Entries read with NOACK cannot go back, so they run on through the drain.
    if (this.parts.options.delivery === 'at-most-once') return this.phase === 'running' || this.phase === 'draining';
    return this.phase === 'running' && !this.status?.paused && this.parts.env.clock.now() < this.membership.leaseEndsAt;
  }

  get expecting(): boolean {
    const backlog = this.more && (this.lastFetchGave > 0 || this.status?.more === undefined) && !this.status?.paused;
    return backlog && this.phase === 'running' && this.loop.trouble.failures === 0 && this.demand().want > 0;
  }

  get busy(): boolean {
    return this.more || this.holdings.count > 0;
  }

  run(delivery: Delivery): Promise<Outcome> {
    return this.parts.runner.run(delivery);
  }

  finished(delivery: Delivery, outcome: Outcome): void {
    if (delivery.id === this.suspect) this.suspect = undefined;
    if (outcome.outcome === 'hand-back')
      this.restUntil = this.parts.env.clock.now() + Math.min(outcome.delayMs ?? 0, REST_AFTER_NACK_MS);
    if (this.nudged) return;
    // Outcomes of the same turn of the event loop share an exchange.
    this.nudged = true;
    setImmediate(() => {
      this.nudged = false;
      this.loop.wake();
    });
  }

  start(): void {
    this.loop.start();
    this.recovery.loop.start();
  }

  /** Stops reading, and hands back what has not started. Running handlers are still settled. */
  async drain(): Promise<void> {
    this.phase = 'draining';
    void this.doorbell.stop();
    this.loop.wake();
    // Entries that are on their way cannot go back, so they must arrive in time to run.
    if (this.parts.options.delivery === 'at-most-once') await this.exchanging?.catch(() => {});
  }

  /** Aborts the running handlers, and starts no more. */
  abort(): void {
    this.phase = 'aborting';
    this.parts.runner.interrupt('shutdown');
  }

  /** Hands back all that is left, and resolves once Redis has confirmed that. */
  leave(): Promise<void> {
    this.phase = 'leaving';
    const { known, mayHold } = this.membership;
    if (!known || (!mayHold && this.loop.trouble.failures > 0)) return Promise.resolve();
    this.loop.wake();
    return new Promise((resolve) => (this.onLeft = resolve));
  }

  /** Ends its loops, without waiting for a call to Redis that is under way. */
  stop(): void {
    this.phase = 'left';
    quarantine.leave(this);
    void this.loop.stop();
    void this.recovery.loop.stop();
  }

  condition(): Condition {
    const overdueMs = Math.max(this.loop.overdueMs, this.recovery.loop.overdueMs);
    return {
      notReady: this.loop.trouble.reason ?? (this.status ? undefined : 'joining'),
      notLive: overdueMs > STALLED_AFTER_MS ? `reading ${this.parts.target.stream.name} has stopped` : undefined,
    };
  }

  async runOnce(): Promise<number> {
    if (this.phase === 'left') return Infinity;
    if (!this.membership.inDoubt) this.giveBackSurplus();
    const waitMs = this.untilNextExchange();
    if (waitMs > 0) {
      if (this.status && !this.more && this.phase === 'running')
        this.doorbell.listen(this.status, this.status.paused || this.status.halted ? 'wake-ups' : 'all');
      return this.holdings.queued > 0 ? Math.min(waitMs, TICK_MS) : waitMs;
    }
    try {
      await (this.exchanging = this.exchange());
    } catch (error) {
      // Other streams of the group may have been waiting for this one's batch.
      this.lastFetchGave = 0;
      setImmediate(() => this.parts.dispatcher.dispatch());
      throw error;
    }
    return 0;
  }

  private async exchange(): Promise<void> {
    const reply = await this.membership.exchange(() => this.compose());
    if (reply) this.accept(reply, reply.request);
  }

  private giveBackSurplus(): void {
    if (this.phase !== 'running' || this.status?.paused) this.holdings.shed(0, { outcome: 'hand-back' });
    else this.prefetch.shedSurplus();
  }

  private untilNextExchange(): number {
    const { membership, holdings } = this;
    if (membership.inDoubt || !membership.joined || holdings.hasSettlement || this.rung || this.phase === 'leaving')
      return 0;
    const now = this.parts.env.clock.now();
    const fetchAt = Math.max(this.more ? now : this.dueAt, this.restUntil);
    const wouldFetch = now < this.restUntil || this.demand().want > 0;
    return Math.min(this.heartbeatAt, wouldFetch ? fetchAt : Infinity) - now;
  }

  private demand(): Demand {
    const fetching = this.phase === 'running' && this.membership.joined && !this.status?.paused;
    // The others may not know the types that wait.
    const deferring = this.deference.standingBack && !this.status?.stuck;
    return fetching && !deferring && this.parts.env.clock.now() >= this.restUntil ? this.prefetch.demand() : NO_DEMAND;
  }

  private compose(): Business {
    const business: Business = {
      ...this.demand(),
      settlement: this.holdings.takeSettlement(),
      leave: this.phase === 'leaving',
    };
    this.more ||= this.rung;
    this.rung = false;
    if (business.want === 0) return business;
    business.hints = this.hints;
    this.hints = undefined;
    if (this.status?.stuck)
      business.knows = Object.fromEntries(
        [...this.parts.handlers].map(([type, { definition }]) => [type, definition.schema]),
      );
    if (this.status?.suspects && this.suspect === undefined) business.solo = quarantine.enter(this);
    return business;
  }

  private accept({ status, deliveries, solo }: ExchangeReply, request: Business): void {
    if (status.outcome === 'exchanged') this.reporter.report(status);
    if (request.leave) {
      this.stop();
      this.onLeft?.();
      return;
    }
    const bytesBefore = this.holdings.bytes;
    if (status.outcome === 'exchanged') {
      for (const delivery of deliveries) this.holdings.add(delivery);
      this.prefetch.fetched(deliveries.length, this.holdings.bytes - bytesBefore);
      if (request.want > 0) this.lastFetchGave = deliveries.length;
      this.suspect ??= solo;
      this.note(status, deliveries.length);
    } else {
      // The entries were lost with the first reply. They go back, and the next exchange fetches them again.
      this.holdings.giveBackUnseen(deliveries);
      this.rung = true;
    }
    if (this.suspect === undefined && !this.holdings.hasSettlement) quarantine.leave(this);
    // In a backlog the next exchange is sent first, so that Redis works while the handlers do.
    if (this.more) process.nextTick(() => this.parts.dispatcher.dispatch());
    else this.parts.dispatcher.dispatch();
  }

  private note(status: Exchanged, delivered: number): void {
    const { env, options, runner } = this.parts;
    const now = env.clock.now();
    const newlyWaiting =
      (status.stuck && !this.status?.stuck) ||
      (status.suspects && this.suspect === undefined && quarantine.isFreeFor(this));
    this.more =
      !status.paused &&
      ((status.more ?? (this.more || this.status?.paused === true || status.wakeId !== this.status?.wakeId)) ||
        newlyWaiting === true);
    this.status = status;
    this.dueAt = now + (status.dueInMs ?? Infinity);
    const soon = this.more || status.suspects || status.halted;
    this.deference.observe(now, { succeeded: status.succeeded, delivered, contended: status.contended ?? 0 });
    const quietMs = this.deference.standingBack
      ? DEFERENCE_WINDOW_MS
      : soon
        ? BUSY_HEARTBEAT_MS
        : this.parts.env.timing.consumerHeartbeatMs;
    this.heartbeatAt = now + Math.min(options.leaseMs / 3, quietMs);
    if (status.unread) this.hints = hintsFor(status.unread, runner);
    if (status.cancelled) {
      const ids = new Set(status.cancelled);
      runner.interrupt('cancelled', ids);
      this.holdings.cancel(ids);
    }
    if (status.halted)
      this.halt.failed(
        `Entry ${status.halted.id} has no "key" field, and this process does not know ${status.halted.type} to derive it`,
      );
    else if (status.more !== undefined && !status.unread) this.halt.succeeded();
  }

  private fenced(): void {
    if (this.holdings.count > 0)
      this.parts.logger.warn(
        { held: this.holdings.count },
        'Lost the lease; others get the events that this process held',
      );
    this.parts.runner.interrupt('fenced');
    this.holdings.disown();
    this.doorbell.reset();
    this.suspect = undefined;
    this.more = true;
  }
}
