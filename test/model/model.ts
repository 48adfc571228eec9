// What the manual promises, with none of the library's code. No deploy, fault or limit changes a result, so it hardly knows of them.
import {
  appended,
  changedPayment,
  command,
  EVERY_WALLET,
  fileLines,
  isPoison,
  type Move,
  outcome,
  payment,
  SHORT_MS,
  stalling,
} from './facts.js';
import type { Features, Step } from './scenario.js';

/** A call's receipts, its error's code, or its result. */
export type Answer =
  { versions: number[]; duplicates: boolean[] } | { error: string } | { result: unknown } | undefined;

interface Instance {
  start?: string;
  dueAt?: number;
  ended?: boolean;
  shippedEarly?: boolean;
}

const byWallet = <Value>(value: (wallet: string) => Value) =>
  Object.fromEntries(EVERY_WALLET.map((wallet) => [wallet, value(wallet)]));

const sum = (moves: Move[]) => moves.reduce((total, { pence }) => total + pence, 0);

export class Model {
  /** Every event, in the order in which it was stored. */
  readonly log: Move[] = [];
  private readonly commands = new Map<string, { pence: number; versions: number[] }>();
  private readonly schedules = new Map<string, Move>();
  private readonly instances = new Map<string, Instance>();
  private readonly erasedPeople = new Set<string>();
  /** The group: what it has done, in order, and what it has given up on. */
  private readonly billed: Move[] = [];
  private dead: Move[] = [];
  private readonly skipped: Move[] = [];
  /** The view: the events that it lacks, and those that the generation before it lacks. */
  private gaps: Move[] = [];
  private previousGaps: Move[] | undefined;

  constructor(private readonly features: Features) {}

  history(wallet: string): Move[] {
    return this.log.filter((move) => move.wallet === wallet);
  }

  /** Takes the step at this place of the history. `at` is when it happened, or for a saga's event when it was stored. */
  take(step: Step, place: number, at: number): Answer {
    const { features } = this;
    this.passTime(at);
    switch (step.do) {
      case 'publish':
        return this.publish(step.payments.map((n) => payment(n, features)));
      case 'publish changed':
        return this.publishChanged(changedPayment(step.payment, features));
      case 'append':
        return this.append(appended(step.payments, features), step.stale);
      case 'transfer':
        return features.partitions ? { error: 'INVALID_CONFIG' } : this.decide(command(step));
      case 'withdraw':
        return this.decide(command(step));
      case 'outbox':
        if (step.commit) this.publish(step.payments.map((n) => payment(n, features)));
        return undefined;
      case 'schedule soon':
        this.publish([payment(step.payment, features)]);
        return undefined;
      case 'schedule later':
        this.schedules.delete(step.name);
        this.schedules.set(step.name, payment(step.payment, features));
        return undefined;
      case 'cancel':
        return { result: this.schedules.delete(step.name) };
      case 'an hour passes':
        this.publish([...this.schedules.values()]);
        this.schedules.clear();
        return this.passTime(Infinity);
      case 'order':
        return this.order(step.order, `order${place}`, at + (step.patience === 'short' ? SHORT_MS : 3_600_000));
      case 'ship':
        return this.ship(step.order);
      case 'end instance':
        if (this.openOrders().includes(step.order)) this.instances.get(step.order)!.ended = true;
        return undefined;
      case 'read':
        return { result: { state: this.state(step.wallet), shown: this.shown(step.wallet) } };
      case 'erase':
        return this.erase(step.person);
      case 'import':
        return this.import(fileLines(step.file, step.lines));
      case 'redrive':
      case 'skip':
        this.deliver();
        (step.do === 'skip' ? this.skipped : this.billed).push(...this.dead);
        return { result: this.dead.splice(0).length };
      default:
        return this.mend(step, place);
    }
  }

  /** Fires the deadlines that are due by then. */
  passTime(at: number): undefined {
    for (const [order, { dueAt }] of this.instances) if (dueAt! <= at) this.end(order, 'refunded');
  }

  /** All that can be seen once the bus is at rest. */
  picture() {
    this.deliver();
    const refs = (moves: Move[], wallet: string) => moves.filter((m) => m.wallet === wallet).map(({ ref }) => ref);
    return {
      histories: byWallet((wallet) => this.history(wallet).map((move) => ({ ...move }))),
      states: byWallet((wallet) => this.state(wallet)),
      billed: byWallet((wallet) => refs(this.billed, wallet)),
      dead: this.dead.map(({ ref }) => ref).toSorted(),
      skipped: this.skipped.map(({ ref }) => ref),
      shown: byWallet((wallet) => this.shown(wallet)),
      hasGaps: this.gaps.length > 0,
      /** A view of memos is cleared by an erasure, and may or may not keep those that came after it. */
      memos: {
        allowed: this.log.flatMap(({ memo }) => memo ?? []),
        needed: this.log.flatMap(({ memo, person }) => (memo && !this.erasedPeople.has(person) ? memo : [])),
      },
      schedules: [...this.schedules.keys()].toSorted(),
      openOrders: this.openOrders(),
    };
  }

  private state(wallet: string) {
    const history = this.history(wallet);
    return { version: history.length, pence: sum(history), memos: history.flatMap(({ memo }) => memo ?? []) };
  }

  private shown(wallet: string) {
    const moves = this.history(wallet).filter((move) => !this.gaps.includes(move));
    return { pence: sum(moves), count: moves.length, refs: moves.map(({ ref }) => ref).toSorted() };
  }

  private stored(move: Move): Move | undefined {
    return this.log.find(({ ref }) => ref === move.ref);
  }

  private publish(moves: Move[]) {
    const duplicates = moves.map((move) => {
      if (this.stored(move)) return true;
      this.log.push(move);
      return false;
    });
    return { versions: moves.map((move) => this.history(move.wallet).indexOf(this.stored(move)!) + 1), duplicates };
  }

  /** It is sent only for a business ID that is taken. */
  private publishChanged(move: Move): Answer {
    return this.stored(move) && { error: 'DUPLICATE_CONFLICT' };
  }

  private append(moves: Move[], stale: boolean): Answer {
    const known = moves.filter((move) => this.stored(move)).length;
    if (known > 0 && known < moves.length) return { error: 'DUPLICATE_CONFLICT' };
    return known === 0 && stale ? { error: 'VERSION_CONFLICT' } : this.publish(moves);
  }

  private decide({ id, input, moves }: ReturnType<typeof command>): Answer {
    const first = this.commands.get(id);
    if (first && first.pence !== input.pence) return { error: 'DUPLICATE_CONFLICT' };
    if (first) return { versions: first.versions, duplicates: moves.map(() => true) };
    if (sum(this.history(moves[0]!.wallet)) < input.pence) return { error: 'Not enough money' };
    const receipts = this.publish(moves);
    this.commands.set(id, { pence: input.pence, versions: receipts.versions });
    return receipts;
  }

  private import(lines: ReturnType<typeof fileLines>): Answer {
    const result = { imported: 0, existing: 0, rejected: 0 };
    for (const { move, version } of lines) {
      const taken = version && this.history(move.wallet)[version - 1];
      if (result.rejected > 0 || (taken && taken.ref !== move.ref)) result.rejected++;
      else result[this.publish([move]).duplicates[0] ? 'existing' : 'imported']++;
    }
    return { result };
  }

  private erase(person: string): undefined {
    this.erasedPeople.add(person);
    for (const move of [...this.log, ...this.schedules.values()])
      if (move.person === person && move.memo) move.memo = null;
  }

  private deliver(): void {
    for (const move of this.log) {
      if ([this.billed, this.dead, this.skipped].some((moves) => moves.includes(move))) continue;
      if (this.features.onDead === 'hold' && this.dead.some(({ wallet }) => wallet === move.wallet)) continue;
      (isPoison(move.ref) ? this.dead : this.billed).push(move);
    }
  }

  /** What operators and deploys do to the view. A repair leaves a skipped event out, and so changes nothing here. */
  private mend(step: Step, place: number): undefined {
    if (step.do === 'stall and skip') {
      this.publish([stalling(place, step.wallet)]);
      this.gaps.push(this.log.at(-1)!);
    }
    if (step.do === 'replay') this.gaps = [];
    if (step.do === 'rebuild') [this.gaps, this.previousGaps] = [[], this.gaps];
    if (step.do === 'rollback') [this.gaps, this.previousGaps] = [this.previousGaps!, this.gaps];
    if (step.do === 'deploy' && step.change === 'view') [this.gaps, this.previousGaps] = [[], undefined];
  }

  private openOrders(): string[] {
    return [...this.instances].flatMap(([order, { start, ended }]) => (start && !ended ? order : [])).toSorted();
  }

  private order(order: string, start: string, dueAt: number): undefined {
    const before = this.instances.get(order);
    if (before?.start && !(before.ended && this.features.sagas === 'restart')) return;
    this.instances.set(order, { start, dueAt });
    if (before?.shippedEarly) this.end(order, 'closed');
  }

  private ship(order: string): undefined {
    if (this.instances.get(order)?.start) this.end(order, 'closed');
    else this.instances.set(order, { shippedEarly: true });
  }

  private end(order: string, how: 'closed' | 'refunded'): void {
    const instance = this.instances.get(order)!;
    if (instance.ended) return;
    instance.ended = true;
    this.log.push(outcome(order, instance.start!, how));
  }
}

export type Picture = ReturnType<Model['picture']>;
