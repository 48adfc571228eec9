import type { Clock } from '../time/clock.js';
import { overdueTurn } from '../background/isolation.js';
import type { Delivery, Outcome } from './delivery.js';
import { Fairness } from './fairness.js';
import type { Flow } from './flow/flow.js';
import type { GroupOptions } from './group-options.js';
import type { Holdings, Lane } from './holdings.js';
import { type Contender, Priority } from './priority.js';

/** A consumer, as the dispatcher sees it. */
export interface Dispatchable extends Contender {
  readonly holdings: Holdings;
  /** It has new events, here or in Redis. */
  readonly hasNew: boolean;
  /** Starts its next entry. Only while it is `ready`. */
  startNext(): Lane;
  run(delivery: Delivery): Promise<Outcome>;
  /** Returns one outcome per delivery. */
  runBatch(deliveries: Delivery[]): Promise<Outcome[]>;
  /** Called after each outcome has been noted in the holdings. */
  finished(outcome: Outcome): void;
}

const TURN_MS = 4;
const SMOOTHING = 0.05;

interface Worker {
  delivery?: Delivery;
  since: number;
}

/** Runs a group's entries on up to `concurrency` workers, and measures how long they take. */
export class Dispatcher {
  private readonly workers = new Set<Worker>();
  private readonly fairness: Fairness;
  private consumers: readonly Dispatchable[] = [];
  private priority: Priority<Dispatchable> | undefined;
  private averageMs: number | undefined;
  private awaitsTurn = false;
  private onIdle: (() => void)[] = [];

  constructor(
    private readonly options: Pick<GroupOptions, 'concurrency' | 'priority' | 'leaseMs'>,
    private readonly flow: Pick<Flow, 'probes' | 'isRecovering'>,
    private readonly clock: Clock,
  ) {
    this.fairness = new Fairness(options.concurrency, clock);
  }

  /** Late entries should leave the next slot to new events. */
  get lateYields(): boolean {
    return !this.fairness.hasShare && this.consumers.some(({ hasNew }) => hasNew);
  }

  get hasFreeSlot(): boolean {
    return this.workers.size < this.options.concurrency;
  }

  serve(consumers: readonly Dispatchable[]): void {
    this.consumers = consumers;
    this.priority = new Priority(consumers, this.options.priority);
  }

  /** Starts workers for whatever is ready. */
  dispatch(): void {
    while (this.hasFreeSlot) {
      const consumer = this.next();
      if (!consumer) break;
      void this.work(consumer);
    }
    if (this.isIdle) for (const resolve of this.onIdle.splice(0)) resolve();
  }

  /** The estimated duration of a run; Infinity before the first run has ended. */
  runMs(): number {
    if (this.averageMs === undefined) return Infinity;
    if (this.hasFreeSlot) return this.averageMs;
    // If every slot hangs, no run ends and the average never grows. So count the age of the newest run too.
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
    return this.isIdle ? Promise.resolve() : new Promise((resolve) => this.onIdle.push(resolve));
  }

  private get isIdle(): boolean {
    return this.workers.size === 0 && !this.awaitsTurn;
  }

  /** The consumer whose entry starts next. Undefined if the event loop needs a turn first; dispatching then resumes. */
  private next(): Dispatchable | undefined {
    if (this.awaitsTurn || !this.priority) return undefined;
    const { concurrency, leaseMs } = this.options;
    // Handlers that compute after an await would block one event-loop turn together, so start slow ones a turn apart.
    const turn = overdueTurn((this.averageMs ?? Infinity) * concurrency > leaseMs / 4 ? 0 : TURN_MS);
    // The events that opened the breaker may all be of the heaviest topic, and only the others' can close it.
    if (!turn) return this.priority.next(this.flow.probes !== undefined || this.flow.isRecovering);
    if (!this.priority.hasReady) return undefined;
    this.awaitsTurn = true;
    void turn.then(() => {
      this.awaitsTurn = false;
      this.dispatch();
    });
    return undefined;
  }

  private async work(first: Dispatchable): Promise<void> {
    const worker: Worker = { since: this.clock.now() };
    this.workers.add(worker);
    for (let consumer: Dispatchable | undefined = first; consumer; consumer = this.next()) {
      const lane = consumer.startNext();
      const delivery = (worker.delivery = lane.running!);
      if (delivery.late) this.fairness.started();
      if (delivery.gathering) await runBatch(consumer, lane);
      else {
        const outcome = await consumer.run(delivery);
        consumer.holdings.finish(lane, outcome);
        consumer.finished(outcome);
      }

      const now = this.clock.now();
      const tookMs = now - worker.since;
      this.averageMs = this.averageMs === undefined ? tookMs : this.averageMs + (tookMs - this.averageMs) * SMOOTHING;
      worker.since = now;
      if (delivery.late) this.fairness.ended(tookMs);
    }
    this.workers.delete(worker);
    if (this.isIdle) for (const resolve of this.onIdle.splice(0)) resolve();
  }
}

async function runBatch(consumer: Dispatchable, first: Lane): Promise<void> {
  const { handler, context } = first.running!.gathering!;
  const lanes = consumer.holdings.gather(
    first,
    handler.size,
    ({ gathering }) => gathering?.handler === handler && gathering.context === context,
  );
  const outcomes = await consumer.runBatch(lanes.flatMap(({ running, alongside }) => [running!, ...alongside!]));
  let next = 0;
  for (const lane of lanes) {
    const [outcome, ...following] = outcomes.slice(next, (next += 1 + lane.alongside!.length));
    consumer.holdings.finish(lane, outcome!, following);
    consumer.finished(outcome!);
  }
}
