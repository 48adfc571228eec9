import { once } from 'node:events';
import type { Logger } from 'pino';
import { type Condition, STALLED_AFTER_MS } from '../../core/background/activity.js';
import { type Admission, admissionOf, type Phase } from '../../core/consuming/admission.js';
import { BatchRunner } from '../../core/consuming/batch-runner.js';
import { type Delivery, type Outcome, withKeys } from '../../core/consuming/delivery.js';
import type { Dispatchable, Dispatcher } from '../../core/consuming/dispatcher.js';
import type { Flow } from '../../core/consuming/flow/flow.js';
import type { DeadLetterListener, Handler } from '../../core/consuming/group-definition.js';
import type { GroupOptions } from '../../core/consuming/group-options.js';
import { Holdings, type Lane } from '../../core/consuming/holdings.js';
import { type Demand, NO_DEMAND, Prefetch } from '../../core/consuming/prefetch.js';
import { probeDemand } from '../../core/consuming/probing.js';
import type { Runner } from '../../core/consuming/runner.js';
import { suspectTurn } from '../../core/consuming/suspect-turn.js';
import { Loop } from '../../core/background/loop.js';
import { FailureLog } from '../../core/background/failure-log.js';
import type { BusEnv } from '../bus-env.js';
import { Announcer } from './announcer.js';
import { ArchivedEntries } from './archived-entries.js';
import { Doorbell } from './doorbell.js';
import { type Exchanged, type ExchangeReply, type Policy, policyOf } from './exchange.js';
import type { GroupSetup } from './group-setup.js';
import type { GroupStream } from './group-stream.js';
import { type ExchangeBody, Membership } from './membership.js';
import { type Fetched, FetchSchedule } from './fetch-schedule.js';
import { Payloads } from './payloads.js';
import { ReadSize } from './read-size.js';
import { Reader } from './reader.js';
import { Recovery } from './recovery.js';
import { Reporter } from './report.js';
import { adoptStrays } from './strays.js';

/** How often a consumer with queued entries asks itself whether to give some back. */
const TICK_MS = 50;
const REST_AFTER_NACK_MS = 100;
/** How long a success may wait to be sent with the next fetch. At low rates this saves one exchange per event. */
const LINGER_MS = 3;
/** Replaces LINGER_MS during a backlog, while the consumer has plenty of entries queued. */
const STOCKED_LINGER_MS = 50;

export interface ConsumerParts {
  env: BusEnv;
  logger: Logger;
  target: GroupStream;
  setup: GroupSetup;
  options: GroupOptions;
  handlers: ReadonlyMap<string, Handler>;
  onDeadLetter: readonly DeadLetterListener[];
  runner: Runner;
  flow: Flow;
  dispatcher: Dispatcher;
  busyStreams: () => number;
}

/** Feeds the dispatcher from one stream, by exchanges with Redis: one at a time, each settling and then admitting what has been read. */
export class Consumer implements Dispatchable {
  readonly topic: string;
  readonly holdings = new Holdings();
  private readonly fetchSchedule: FetchSchedule;
  private readonly loop: Loop;
  private readonly membership: Membership;
  private readonly prefetch: Prefetch;
  private readonly doorbell: Doorbell;
  private readonly recovery: Recovery;
  private readonly archived: ArchivedEntries;
  private readonly reader: Reader;
  private readonly payloads: Payloads;
  private readonly readSize = new ReadSize();
  private readonly policy: Policy;
  private readonly batches: BatchRunner | undefined;
  private readonly announcer: Announcer | undefined;
  private readonly reporter: Reporter;
  private readonly stuck: FailureLog;
  private readonly left = new AbortController();
  private phase: Phase = 'joining';
  private exchanging: Promise<void> | undefined;
  /** Since when this consumer has had outcomes that it has not sent to Redis. */
  private owedSince: number | undefined;
  private restsUntil = 0;

  constructor(private readonly parts: ConsumerParts) {
    const { env, logger, target, setup, options, runner, dispatcher, handlers, onDeadLetter } = parts;
    const policy = (this.policy = policyOf(options, onDeadLetter.length > 0, handlers));
    const batchSizes = [...handlers.values()].flatMap(({ batch }) => batch?.size ?? []);
    const { ring } = this;
    const local = { logger, clock: env.clock, timing: env.timing };

    this.topic = target.stream.topic.name;
    this.fetchSchedule = new FetchSchedule(Math.min(options.leaseMs / 3, env.timing.consumerHeartbeatMs));
    this.loop = new Loop('Consuming', () => this.runOnce(), local);
    this.stuck = new FailureLog('Reading on', logger, env.clock);
    this.reporter = new Reporter(logger, runner.labels, env.probes, () => this.announcer?.loop.wake());
    this.membership = new Membership(target, policy, setup, env.clock, this.reporter, () => this.fenced());
    this.prefetch = new Prefetch(
      this.holdings,
      dispatcher,
      options.concurrency,
      parts.busyStreams,
      Math.max(1, ...batchSizes),
    );
    if (batchSizes.length > 0) this.batches = new BatchRunner(runner);
    if (policy.announces) this.announcer = new Announcer(target, onDeadLetter, runner, { ...local, log: env.log });
    this.doorbell = new Doorbell(target, env, ring, () => this.fetchSchedule.yields());
    this.archived = new ArchivedEntries(target.stream, runner, { ...local, log: env.log }, ring);
    this.payloads = new Payloads(target, runner, this.readSize, { ...local, log: env.log, archive: env.archive });
    this.reader = new Reader(target, runner, this.readSize, env, this.membership);
    this.recovery = new Recovery(target, policy, this.membership, this.reporter, ring, local);
  }

  get ready(): boolean {
    return this.nextDelivery() !== undefined;
  }

  get hasNew(): boolean {
    return this.holdings.peek(false) !== undefined || this.fetchSchedule.newWaits;
  }

  get mayProceed(): boolean {
    return this.admission().proceed;
  }

  /** Something has changed that a fetch should look at. */
  readonly ring = (): void => {
    this.fetchSchedule.rung = true;
    this.loop.wake();
  };

  /** Whether an exchange sent after `time` has confirmed that this consumer still holds its entries. */
  isConfirmedSince(time: number): boolean {
    const { mayHold, leaseEndsAt } = this.membership;
    return !mayHold || leaseEndsAt > time + this.parts.options.leaseMs;
  }

  startNext(): Lane {
    return this.holdings.start(this.holdings.lateCount > 0 && this.startsLate());
  }

  runBatch(deliveries: Delivery[]): Promise<Outcome[]> {
    return this.batches!.run(deliveries);
  }

  get expecting(): boolean {
    return (
      (this.fetchSchedule.flowing || this.archived.isComing) &&
      this.loop.failureLog.failures === 0 &&
      (this.reader.hasPage || this.demand().want > 0)
    );
  }

  get busy(): boolean {
    return this.fetchSchedule.more || this.holdings.count > 0;
  }

  run(delivery: Delivery): Promise<Outcome> {
    return delivery.fields.length > 0 ? this.parts.runner.run(delivery) : this.payloads.run(delivery);
  }

  finished(outcome: Outcome): void {
    if (outcome.outcome === 'hand-back')
      this.restsUntil = this.now() + Math.min(outcome.delayMs ?? 0, REST_AFTER_NACK_MS);
    // Outcomes of the same turn of the event loop share an exchange.
    this.loop.wakeNextTurn();
  }

  start(): void {
    this.loop.start();
    this.recovery.loop.start();
    this.announcer?.loop.start();
  }

  /** Stops reading, and hands back what has not started. Running handlers are still settled. */
  async drain(): Promise<void> {
    this.phase = 'draining';
    this.loop.wake();
    // At-most-once entries cannot be handed back, so wait for any that are in flight: they must still run.
    const arriving = this.parts.options.delivery === 'at-most-once' ? this.exchanging : undefined;
    await Promise.allSettled([this.doorbell.stop(), arriving]);
  }

  /** Aborts the running handlers, and starts no more. */
  abort(): void {
    this.phase = 'aborting';
    this.parts.runner.interrupt('shutdown');
  }

  /** Hands back all that is left, and resolves once Redis has confirmed that. */
  async leave(): Promise<void> {
    this.phase = 'leaving';
    const { known, mayHold } = this.membership;
    if (!known || (!mayHold && this.loop.failureLog.failures > 0)) return;
    this.loop.wake();
    await once(this.left.signal, 'abort');
  }

  async stop(): Promise<void> {
    this.phase = 'left';
    suspectTurn.end(this);
    await Promise.all(
      [this.loop, this.recovery.loop, this.archived.loop, this.doorbell, this.announcer?.loop].map(async (worker) =>
        worker?.stop(),
      ),
    );
  }

  condition(): Condition {
    const overdueMs = Math.max(this.loop.overdueMs, this.recovery.loop.overdueMs);
    return {
      notReady:
        this.loop.failureLog.reason ??
        this.archived.loop.failureLog.reason ??
        this.payloads.failureLog.recentReason ??
        this.parts.runner.keysTrouble.recentReason ??
        (this.fetchSchedule.status ? undefined : 'joining'),
      notLive: overdueMs > STALLED_AFTER_MS ? `reading ${this.parts.target.stream.name} has stopped` : undefined,
    };
  }

  async runOnce(): Promise<number> {
    if (this.phase === 'left') return Infinity;
    if (!this.membership.inDoubt) this.giveBackSurplus();
    const waitMs = this.untilNextExchange();
    if (waitMs > 0) {
      const { status, more } = this.fetchSchedule;
      if (status && !more && this.phase === 'running')
        this.doorbell.listen(status, status.paused || status.stuckAt || status.archivedThrough ? 'wake-ups' : 'all');
      if (this.holdings.queued === 0) return waitMs;
      // Time alone can fill a batch, or end a wait for fairness or for the pace to rise.
      this.parts.dispatcher.dispatch();
      const gatherMs = (this.holdings.peek(false)?.gathering?.until ?? 0) - this.now();
      return Math.min(waitMs, TICK_MS, gatherMs > 0 ? gatherMs : Infinity);
    }
    try {
      await (this.exchanging = this.exchange());
    } catch (error) {
      // Other streams of the group may have been waiting for this one's batch.
      this.fetchSchedule.failed();
      this.reader.reset();
      this.membership.noteFailure();
      setImmediate(() => this.parts.dispatcher.dispatch());
      throw error;
    }
    return 0;
  }

  private nextDelivery(): Delivery | undefined {
    const [late, fresh] = [this.holdings.peek(true), this.holdings.peek(false)];
    if (!late && !fresh) return undefined;
    const { start, startLate } = this.admission();
    const next = (startLate ? late : undefined) ?? (start ? fresh : undefined);
    const fills =
      next?.gathering && this.holdings.queued < next.gathering.handler.size && this.now() < next.gathering.until;
    return fills && this.parts.flow.probes === undefined ? undefined : next;
  }

  private startsLate(): boolean {
    const { holdings } = this;
    return holdings.peek(true) !== undefined && (holdings.peek(false) === undefined || this.admission().startLate);
  }

  private admission(): Admission {
    const { phase, fetchSchedule } = this;
    const restsUntil = Math.max(this.restsUntil, this.reader.restsUntil);
    const { delivery } = this.parts.options;
    const { leaseEndsAt } = this.membership;
    const paused = fetchSchedule.status?.paused === true;
    const { flow, dispatcher } = this.parts;
    const lateYields = this.holdings.lateCount > 0 && dispatcher.lateYields;
    return admissionOf(
      { phase, delivery, paused, leaseEndsAt, restsUntil, deferring: fetchSchedule.deferring, flow, lateYields },
      this.now(),
    );
  }

  private demand(coming = 0): Demand {
    if (this.admission().fetchAt > this.now()) return NO_DEMAND;
    const { probes, isRecovering } = this.parts.flow;
    if (probes !== undefined) return this.holdings.count + coming > 0 ? NO_DEMAND : probeDemand(probes);
    const demand = this.prefetch.demand(coming);
    // The oldest entries may be the failing ones that opened the breaker.
    return isRecovering ? { ...demand, newestFirst: true } : demand;
  }

  private giveBackSurplus(): void {
    if (this.admission().keep) this.prefetch.shedSurplus();
    else this.holdings.shed(0, { outcome: 'hand-back' });
  }

  private untilNextExchange(): number {
    const { membership, holdings } = this;
    if (membership.inDoubt || !membership.joined || this.phase === 'leaving') return 0;

    const { fetchAt } = this.admission();
    const now = this.now();
    const full = fetchAt <= now && this.demand().want === 0;
    const settleAt = holdings.hasSettlement ? (this.owedSince ??= now) + this.lingerMs() : Infinity;
    const { hasPage, offerAt, lookAt } = this.reader;
    return (
      Math.min(settleAt, hasPage ? offerAt : this.fetchSchedule.exchangeAt(full ? Infinity : fetchAt, lookAt)) - now
    );
  }

  /** How long outcomes may wait before they are sent: 0 if other work is known to depend on them. */
  private lingerMs(): number {
    const { more, status } = this.fetchSchedule;
    if (this.phase !== 'running' || status?.anyWaiting || this.holdings.hasReturns) return 0;
    if (!more) return LINGER_MS;
    return this.prefetch.isStocked ? STOCKED_LINGER_MS : 0;
  }

  private async exchange(): Promise<void> {
    const { reader, membership } = this;
    const stuckAt = await this.prepare();
    const reply = await membership.exchange(() => ({ ...this.compose(), despiteStrays: stuckAt !== undefined }));
    if (reply?.status.outcome !== 'exchanged') {
      reader.reset();
      return reply && this.accept(reply, reply.request);
    }
    const { status, request } = reply;
    status.stuckAt ??= stuckAt;
    if (status.waited > 0) reply.deliveries = await this.payloads.fill(reply.deliveries, this.archived.atHand);
    // This consumer holds the batch even if the accompanying read failed, so accept it before throwing.
    const [followed] = await Promise.allSettled([
      reader.follow(status, request.offer, reply.deliveries.length - status.waited),
    ]);
    this.accept(reply, request);
    if (followed.status === 'rejected') throw followed.reason;
    await followed.value?.();
  }

  /** Reads entries for the next exchange to offer. Returns a stray whose key this process cannot derive, if any. */
  private async prepare(): Promise<Exchanged['stuckAt']> {
    const { reader, fetchSchedule } = this;
    const heard = this.doorbell.takeHeard();
    if (this.membership.inDoubt) return undefined;
    // The doorbell tells of new entries, so an exchange that is only for a settlement needs no read.
    reader.more ||= fetchSchedule.rung || (!reader.hasPage && (fetchSchedule.more || !this.holdings.hasSettlement));
    fetchSchedule.asking();
    if (reader.hasPage && (this.phase !== 'running' || !this.admission().keep)) await reader.giveUp();
    const { status } = fetchSchedule;
    // After a failure, skip the read and exchange first, so that failing reads cannot let the lease expire.
    if (!status || !this.membership.isReady || this.loop.failureLog.failures > 0) return undefined;
    if (status.strays && !status.paused && this.demand().want > 0) {
      const adopted = await adoptStrays(this.parts.target, this.policy, this.parts.runner, this.readSize);
      this.reporter.report(adopted);
      return adopted.stuckAt;
    }
    await reader.prepare(status, fetchSchedule.more ? heard : undefined, (coming) => this.demandForNew(coming));
    return undefined;
  }

  /** The demand for new entries, once the waiting entries that are due have had their share. */
  private demandForNew(coming: number): Demand {
    const demand = this.demand(coming);
    return this.fetchSchedule.isDue(this.now()) ? { ...demand, want: Math.max(0, demand.want - demand.share) } : demand;
  }

  private compose(): ExchangeBody {
    const { fetchSchedule, holdings, reader } = this;
    const { status } = fetchSchedule;
    const body: ExchangeBody = {
      ...this.demand(),
      offer: reader.offer(),
      settlement: holdings.takeSettlement(),
      leave: this.phase === 'leaving',
    };
    this.owedSince = undefined;
    const forNew = status?.archivedThrough ? this.demandForNew(0) : NO_DEMAND;
    if (forNew.want > 0) body.offer ??= this.archived.offer(status!, forNew);
    if (body.offer) body.mayRepeat = holdings.hasTwin(body.offer.entries);
    if (body.want === 0) return body;
    const rest = Math.max(0, body.want - Math.min(body.offer?.room ?? 0, body.offer?.entries.length ?? 0));
    // Waiting entries give way only if new entries are expected, not for a read that is sent just in case.
    const isUnread = fetchSchedule.more && reader.more && !status?.stuckAt;
    const isLimited = status?.archivedThrough ? body.offer !== undefined : isUnread;
    body.share = isLimited ? Math.min(body.share, rest) : rest;
    if (status?.stuck) {
      body.knows = Object.fromEntries(
        [...this.parts.handlers.values()].flatMap(({ definition: { names, schema } }) =>
          [...names, ...(this.parts.env.personal.reads ? names.map(withKeys) : [])].map((name) => [name, schema]),
        ),
      );
    }
    if (status?.suspects && !holdings.hasSuspect) body.suspect = suspectTurn.take(this);
    return body;
  }

  private accept({ status, deliveries }: ExchangeReply, request: ExchangeBody): void {
    const { holdings, fetchSchedule } = this;
    if (status.outcome === 'exchanged') this.reporter.report(status);
    if (request.leave) {
      this.phase = 'left';
      return this.left.abort();
    }
    if (this.phase === 'joining') this.phase = 'running';
    if (status.outcome === 'exchanged') {
      const bytesBefore = holdings.bytes;
      if (status.heldMs) this.parts.flow.heard(status.heldMs);
      for (const delivery of deliveries) {
        this.batches?.prepare(delivery);
        holdings.add(delivery);
      }
      this.parts.runner.expect(deliveries);
      this.archived.follow(status, request.offer);
      const fetched = { count: deliveries.length, bytes: holdings.bytes - bytesBefore };
      this.prefetch.fetched(fetched.count, fetched.bytes);
      const takesSuspect = !holdings.hasSuspect && suspectTurn.isFreeFor(this);
      fetchSchedule.answered(status, this.now(), this.fetchedBy(request, status, deliveries.length), takesSuspect);
      this.obey(status);
    } else {
      // A resend's reply has no payloads. Hand the entries back, and the next exchange fetches them again.
      holdings.giveBackUnseen(deliveries);
      fetchSchedule.rung = true;
    }
    if (!holdings.hasSuspect && !holdings.hasSettlement) suspectTurn.end(this);
    // In a backlog the next exchange is sent first, so that Redis works while the handlers do.
    if (fetchSchedule.more) process.nextTick(() => this.parts.dispatcher.dispatch());
    else this.parts.dispatcher.dispatch();
  }

  private fetchedBy({ want, offer }: ExchangeBody, status: Exchanged, count: number): Fetched | undefined {
    if (want === 0 && !offer) return undefined;
    const { more, hasPage } = this.reader;
    const unread = status.archivedThrough
      ? this.archived.covers(status.cursor)
      : more || hasPage || offer?.after !== undefined;
    return {
      count,
      unread,
      newWaits: unread && status.admitted === undefined ? undefined : unread && count > status.waited,
    };
  }

  private obey({ admitted, cancelled, stuckAt }: Exchanged): void {
    const { runner } = this.parts;

    if (cancelled) {
      const ids = new Set(cancelled);
      runner.interrupt('cancelled', ids);
      this.holdings.cancel(ids);
    }
    if (stuckAt)
      this.stuck.failed(
        `Entry ${stuckAt.id} has no "key" field, and this process does not know ${stuckAt.type} to derive it`,
      );
    else if (admitted !== undefined) this.stuck.succeeded();
  }

  private fenced(): void {
    const { count } = this.holdings;
    if (count > 0)
      this.parts.logger.warn({ held: count }, 'Lost the lease; others get the events that this process held');
    if (this.phase === 'running') this.phase = 'joining';
    this.parts.runner.interrupt('fenced');
    this.holdings.disown();
    this.doorbell.reset();
    this.reader.reset();
    this.fetchSchedule.more = true;
  }

  private now(): number {
    return this.parts.env.clock.now();
  }
}
