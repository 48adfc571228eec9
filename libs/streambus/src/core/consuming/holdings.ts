import { ShortLivedMap } from '../collections/short-lived-map.js';
import { SlotList } from '../collections/slot-list.js';
import { type Delivery, emptySettlement, type Outcome, type Settlement, UNKNOWN_FIELD } from './delivery.js';
import { ReadyLanes } from './ready-lanes.js';

/** The entries held behind one gate. They run one at a time, in order. */
export class Lane {
  running: Delivery | undefined = undefined;
  /** The lane's index among the busy lanes, while an entry runs. */
  place = 0;
  /** The entries after `running` that are in the same call of a batch handler. */
  alongside: Delivery[] | undefined = undefined;
  /** Redis fenced the consumer after the running entry started, so the entry's outcome is ignored. */
  disowned = false;
  /** An entry has gone back to Redis, so all later ones must follow it, even those that have yet to arrive. */
  returning = false;
  /** This consumer is the gate's holder in Redis. */
  holdsGate = false;

  constructor(
    readonly name: string,
    public queue: Delivery[],
  ) {}
}

/** What one consumer holds, and what it has yet to tell Redis about it. */
export class Holdings {
  /** Entries queued or running, and their size. */
  count = 0;
  bytes = 0;
  /** How many of them are late. */
  lateCount = 0;
  private runningCount = 0;
  private readonly lanes = new ShortLivedMap<string, Lane>();
  private readonly busy = new SlotList<Lane>();
  private readonly fresh = new ReadyLanes<Lane>();
  private readonly late = new ReadyLanes<Lane>();
  /** Lanes that have emptied, or begun to return their entries, since the last settlement. */
  private resting: Lane[] = [];
  private settlement: Settlement | undefined;
  private suspect: Delivery | undefined;
  private readonly ledgerFields = new ShortLivedMap<string, true>();

  /** The entry that `start` would take, of the late ones or the others. */
  peek(late: boolean): Delivery | undefined {
    return (late ? this.late : this.fresh).first?.queue[0];
  }

  get hasSettlement(): boolean {
    return this.settlement !== undefined;
  }

  /** The settlement has entries that go back. */
  get hasReturns(): boolean {
    return this.settlement !== undefined && this.settlement.returned.length > 0;
  }

  get hasSuspect(): boolean {
    return this.suspect !== undefined;
  }

  get queued(): number {
    return this.count - this.runningCount;
  }

  /** Whether any of `entries` shares its ledger field with another of them, or with an entry already held. */
  hasTwin(entries: readonly Pick<Delivery, 'ledgerField'>[]): boolean {
    const seen = new Set<string>();
    return entries.some(
      ({ ledgerField: field }) =>
        field !== '' && field !== UNKNOWN_FIELD && (seen.size === seen.add(field).size || this.ledgerFields.get(field)),
    );
  }

  add(delivery: Delivery): void {
    this.ledgerFields.set(delivery.ledgerField, true);
    this.count++;
    this.bytes += delivery.size;
    if (delivery.late) this.lateCount++;
    if (delivery.suspect) this.suspect = delivery;
    // At-most-once entries cannot go back, so they never share a lane with those that can.
    const name = delivery.batch || delivery.gate === '' ? delivery.gate : `\0${delivery.gate}`;
    let lane = name === '' ? undefined : this.lanes.get(name);
    if (lane) lane.queue.push(delivery);
    else {
      lane = new Lane(name, [delivery]);
      if (name !== '') this.lanes.set(name, lane);
    }
    lane.holdsGate = name !== '' && delivery.batch !== undefined;
    if (lane.queue.length === 1 && !lane.running && !lane.returning) this.makeReady(lane);
  }

  /** Starts the entry that `peek` gives, which is then its lane's `running` one. */
  start(late: boolean): Lane {
    return this.begin((late ? this.late : this.fresh).shift());
  }

  /** Fills a batch: adds ready entries that fit to `first`'s running entry, up to `size`. Returns all their lanes. */
  gather(first: Lane, size: number, fits: (delivery: Delivery) => boolean): Lane[] {
    const lanes: Lane[] = [];
    let room = size;
    const extend = (lane: Lane) => {
      const unfit = lane.queue.findIndex((delivery) => !fits(delivery));
      lane.alongside = lane.queue.splice(0, Math.min(room - 1, unfit < 0 ? Infinity : unfit));
      this.runningCount += lane.alongside.length;
      room -= 1 + lane.alongside.length;
      lanes.push(lane);
    };
    extend(first);
    (first.running!.late ? this.late : this.fresh).keep((lane) => {
      const joins = room > 0 && fits(lane.queue[0]!);
      if (joins) extend(this.begin(lane));
      return !joins;
    });
    return lanes;
  }

  /** `following` has the outcomes of the entries alongside. */
  finish(lane: Lane, outcome: Outcome, following?: readonly Outcome[]): void {
    this.end(lane, lane.running!, outcome);
    lane.alongside?.forEach((delivery, place) => this.end(lane, delivery, following![place]!));
    lane.running = lane.alongside = undefined;
    this.busy.remove(lane.place);
    lane.disowned = false;
    if (lane.queue.length > 0 && !lane.returning) this.makeReady(lane);
    else this.rest(lane);
  }

  /** Hands back entries whose delivery reply was lost. For each key, they come after all entries that are held. */
  giveBackUnseen(deliveries: readonly Delivery[]): void {
    for (const delivery of deliveries) {
      if (!delivery.batch) continue;
      const { gate } = delivery;
      const lane = this.lanes.get(gate) ?? new Lane(gate, []);
      if (gate !== '') this.lanes.set(gate, lane);
      lane.holdsGate = true;
      this.count++;
      if (delivery.late) this.lateCount++;
      this.record(delivery, { outcome: 'wait' });
      this.rest(lane);
    }
  }

  /** Drops queued entries that an operator has cancelled. */
  cancel(ids: ReadonlySet<string>): void {
    for (const lane of [...this.busy.all, ...this.ready]) {
      const cancelled = lane.queue.filter(({ id }) => ids.has(id));
      if (cancelled.length === 0) continue;
      lane.queue = lane.queue.filter(({ id }) => !ids.has(id));
      for (const delivery of cancelled) this.record(delivery, { outcome: 'cancelled' });
    }
    this.restEmptied();
  }

  /** Hands back what is queued behind each running entry, except for the first `keep(running)` entries. */
  trimBusyLanes(keep: (running: Delivery) => number): void {
    for (const lane of this.busy.all) this.trim(lane, keep(lane.running!), { outcome: 'wait' });
  }

  /** Gives back queued entries until `keep` are left, the latest first. */
  shed(keep: number, outcome: Outcome): void {
    for (const lane of [...this.busy.all, ...this.ready.toReversed()]) {
      this.trim(lane, Math.max(0, lane.queue.length - (this.queued - keep)), outcome);
    }
    this.restEmptied();
  }

  /** Forgets all entries once Redis has given them to others. A running entry still blocks its lane until it ends. */
  disown(): void {
    for (const lane of new Set([...this.lanes.values(), ...this.ready, ...this.busy.all])) {
      if ((lane.running ?? lane.queue[0])?.batch === undefined && !lane.holdsGate) continue;
      for (const delivery of lane.queue.splice(0)) this.release(delivery);
      lane.returning = lane.holdsGate = false;
      lane.disowned = lane.running !== undefined;
      if (!lane.running) this.rest(lane);
    }
    this.restEmptied();
    this.takeSettlement();
  }

  /**
   * Call only between exchanges, and send the result with the next one. Then no entry can be in flight for a gate that
   * the settlement opens. For the same reason, call `trimBusyLanes` and `shed` right before this.
   */
  takeSettlement(): Settlement | undefined {
    for (const lane of this.resting.splice(0)) {
      if (lane.returning) this.trim(lane, 0, { outcome: 'wait' });
      if (lane.running || lane.queue.length > 0 || this.lanes.get(lane.name) !== lane) continue;
      this.lanes.delete(lane.name);
      if (lane.holdsGate) this.pending().opened.push(lane.name);
    }
    const { settlement } = this;
    this.settlement = undefined;
    return settlement;
  }

  private get ready(): Lane[] {
    return [...this.fresh.all, ...this.late.all];
  }

  private makeReady(lane: Lane): void {
    (lane.queue[0]!.late ? this.late : this.fresh).push(lane);
  }

  private begin(lane: Lane): Lane {
    lane.running = lane.queue.shift();
    this.runningCount++;
    lane.place = this.busy.add(lane);
    return lane;
  }

  private end(lane: Lane, delivery: Delivery, outcome: Outcome): void {
    this.runningCount--;
    if (lane.disowned) this.release(delivery);
    else if (this.record(delivery, outcome)) lane.returning = true;
  }

  /** Notes the outcome for Redis, and says whether the entries behind this one must go back. */
  private record(delivery: Delivery, outcome: Outcome): boolean {
    const settlement = this.pending();
    const { id, gate, batch, ledgerField } = delivery;
    const kind = outcome.outcome;
    this.release(delivery);
    if (kind === 'succeeded') settlement.succeeded++;
    else if (kind === 'duplicate') settlement.duplicates++;
    else if (kind === 'retry' || kind === 'dead') settlement.failed++;
    if (!batch) return false;

    if (--batch.left === 0) settlement.finished.push(batch.sequence);
    if (kind === 'succeeded' || kind === 'duplicate') {
      settlement.done.push(id);
      if (ledgerField !== '') settlement.recorded.push(ledgerField);
      return false;
    }
    settlement.returned.push({ ...outcome, id, gate, field: ledgerField });
    return kind !== 'cancelled';
  }

  private trim(lane: Lane, keep: number, outcome: Outcome): void {
    if (lane.queue[keep]?.batch) for (const delivery of lane.queue.splice(keep)) this.record(delivery, outcome);
  }

  private restEmptied(): void {
    for (const lane of this.ready) if (lane.queue.length === 0) this.rest(lane);
    for (const lanes of [this.fresh, this.late]) lanes.keep((lane) => lane.queue.length > 0);
  }

  private rest(lane: Lane): void {
    if (lane.name === '') return;
    this.resting.push(lane);
    this.pending();
  }

  private release(delivery: Delivery): void {
    this.count--;
    this.bytes -= delivery.size;
    this.ledgerFields.delete(delivery.ledgerField);
    if (delivery.late) this.lateCount--;
    if (delivery === this.suspect) this.suspect = undefined;
  }

  private pending(): Settlement {
    return (this.settlement ??= emptySettlement());
  }
}
