import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../clock.js';
import type { Delivery, Outcome } from './delivery.js';
import type { GroupOptions } from './group-options.js';
import type { Holdings } from './holdings.js';
import { type Contender, Priority } from './priority.js';

/** A consumer, as the dispatcher sees it. */
export interface Dispatchable extends Contender {
  readonly holdings: Holdings;
  run(delivery: Delivery): Promise<Outcome>;
  /** Called after each outcome has been noted in the holdings. */
  finished(outcome: Outcome): void;
}

/** Handlers that never wait for I/O would keep timers and replies from their turn. */
const YIELD_EVERY_MS = 4;
const SMOOTHING = 0.05;

interface Worker {
  delivery: Delivery | undefined;
  since: number;
}

/** Runs a group's entries on up to `concurrency` workers, and measures how long they take. */
export class Dispatcher {
  private readonly workers = new Set<Worker>();
  private priority: Priority<Dispatchable> | undefined;
  private averageMs: number | undefined;
  private yieldedAt = 0;
  private yielding: Promise<void> | undefined;
  private onIdle: (() => void)[] = [];

  constructor(
    private readonly options: Pick<GroupOptions, 'concurrency' | 'priority'>,
    private readonly clock: Clock,
  ) {}

  get hasFreeSlot(): boolean {
    return this.workers.size < this.options.concurrency;
  }

  serve(consumers: readonly Dispatchable[]): void {
    this.priority = new Priority(consumers, this.options.priority);
  }

  /** Starts workers for whatever is ready. */
  dispatch(): void {
    while (this.hasFreeSlot) {
      const consumer = this.priority?.next();
      if (!consumer) return;
      if (this.workers.size === 0) this.yieldedAt = this.clock.now();
      void this.work(consumer);
    }
  }

  /** How long a run takes, as far as can be told; Infinity before the first has ended. */
  runMs(): number {
    if (this.averageMs === undefined) return Infinity;
    if (this.hasFreeSlot) return this.averageMs;
    // With every slot stuck nothing ends, so the average would stay as it was.
    let latest = -Infinity;
    for (const { since } of this.workers) latest = Math.max(latest, since);
    return Math.max(this.averageMs, this.clock.now() - latest);
  }

  /** The running entries that started over `ms` ago. */
  runningFor(ms: number): Set<Delivery> {
    const before = this.clock.now() - ms;
    const slow = new Set<Delivery>();
    for (const { delivery, since } of this.workers) if (delivery && since < before) slow.add(delivery);
    return slow;
  }

  /** Resolves when no handler is running. */
  idle(): Promise<void> {
    return this.workers.size === 0 ? Promise.resolve() : new Promise((resolve) => this.onIdle.push(resolve));
  }

  private async work(first: Dispatchable): Promise<void> {
    const worker: Worker = { delivery: undefined, since: this.clock.now() };
    this.workers.add(worker);
    for (let consumer: Dispatchable | undefined = first; consumer; consumer = this.priority!.next()) {
      const lane = consumer.holdings.start();
      const delivery = (worker.delivery = lane.running!);
      const outcome = await consumer.run(delivery);
      consumer.holdings.finish(lane, outcome);
      consumer.finished(outcome);

      const now = this.clock.now();
      const tookMs = now - worker.since;
      this.averageMs = this.averageMs === undefined ? tookMs : this.averageMs + (tookMs - this.averageMs) * SMOOTHING;
      worker.since = now;
      if (now - this.yieldedAt < YIELD_EVERY_MS) continue;
      worker.delivery = undefined;
      await (this.yielding ??= this.yieldOnce());
      worker.since = this.clock.now();
    }
    this.workers.delete(worker);
    if (this.workers.size === 0) for (const resolve of this.onIdle.splice(0)) resolve();
  }

  private async yieldOnce(): Promise<void> {
    await nextTurn();
    this.yieldedAt = this.clock.now();
    this.yielding = undefined;
  }
}
