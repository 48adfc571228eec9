// Runs a scenario on the real bus, and holds each answer against the model's.
import { setTimeout as last } from 'node:timers/promises';
import type { Receipt } from 'nestjs-streambus';
import { until } from '../support/until.js';
import type { Pod } from './app.js';
import { answerOf, isReceipts, makeCall, refusalOf, stateOf, statementOf } from './calls.js';
import { appended, command, fileLines, payment, SHORT_MS, stalling } from './facts.js';
import { lookAsOperator, lookAtApp, lookAtEffects, lookAtWork, same } from './look.js';
import { type Answer, Model } from './model.js';
import { Outside } from './outside.js';
import { PATIENCE, Pods } from './pods.js';
import { type Call, firstBuild, LOSSES, nextBuild, type Scenario, type Step } from './scenario.js';
import type { Servers } from './servers.js';

/** A step that was taken, and its time. A `look` stands for every time that the bus came to rest. */
export interface Taken {
  step: Step;
  place: number;
  at: number;
}

/** The manual says to try these again. */
const OUTAGES = ['TIMEOUT', 'REDIS_UNAVAILABLE', 'REDIS_BEHIND', 'ARCHIVE_UNAVAILABLE', 'KEYS_UNAVAILABLE', 'CLOSED'];
/** These act on what has been handled so far, which is known only at rest. */
const AT_REST = [
  'look',
  'an hour passes',
  'redrive',
  'skip',
  'end instance',
  'stall and skip',
  'replay',
  'rebuild',
  'rollback',
  'repair',
];
/** Nobody could tell how these have ended if a fault met them, so it comes after them. */
const UNDISTURBED = ['rollback', 'back up', 'an hour passes'];

export class OnServers {
  readonly taken: Taken[] = [];
  readonly pods: Pods;
  private readonly model: Model;
  private readonly outside = new Outside();
  private readonly paused = new Set<'billing' | 'checkout'>();
  /** The wallets for which an event is on its way, and by which way. */
  private readonly coming = new Map<string, string>();
  private readonly receipts: Receipt[] = [];
  private deadlinesUntil = 0;
  /** Whether there is a generation to roll back to. A loss may have removed it. */
  private previous: 'none' | 'kept' | 'perhaps' | 'unknown' = 'none';
  /** An erasure removes the previous generation, also one that was made just after it. */
  private hasErased = false;
  /** Whether a call of this step was repeated, so that its first try may have had the effect. */
  private repeated = false;

  constructor(
    private readonly servers: Servers,
    private readonly scenario: Scenario,
  ) {
    const lease = scenario.steps.some(({ fault }) => fault) ? '1s' : '60s';
    this.pods = new Pods(servers, this.outside, lease, firstBuild(scenario.features));
    this.model = new Model(scenario.features);
  }

  async run(): Promise<void> {
    const { pods, scenario } = this;
    let place = -1;
    try {
      await this.servers.flush();
      await pods.deploy(pods.build, false);
      pods.backup = await this.servers.backUp();
      for (const step of [...scenario.steps, { do: 'look' } as const]) await this.take(step, ++place);
      await pods.stop(true);
    } catch (error) {
      await pods.stop(false);
      throw new Error(`On the servers, at step ${place}: ${(error as Error).message}`, { cause: error });
    }
  }

  private async take(step: Step, place: number): Promise<void> {
    if (AT_REST.includes(step.do)) await this.rest(place, step.do === 'look');
    else await this.awaitArrivals(step);
    this.repeated = false;
    const [fault, afterMs] = step.fault ?? [];
    const isLoss = LOSSES.includes(fault as never);
    // Without an archive, what Redis loses is lost.
    const strikes = fault && (!isLoss || this.pods.build.archived);
    const strike = async () => {
      if (!strikes) return;
      await last(afterMs);
      await this.pods.strike(fault);
    };
    if (strikes) this.outside.mayRepeat = true;
    if (UNDISTURBED.includes(step.do)) await this.act(step, place).then(strike);
    else
      for (const end of await Promise.allSettled([this.act(step, place), strike()]))
        if (end.status === 'rejected') throw end.reason;
    if (strikes && isLoss && this.previous === 'kept') this.previous = 'perhaps';
    same('what the handlers saw', this.outside.violations, []);
  }

  /** Tells the model of a step, and gives its answer. */
  private note(step: Step, place: number, at = Date.now()): Answer {
    this.taken.push({ step, place, at });
    return this.model.take(step, place, at);
  }

  private async act(step: Step, place: number): Promise<void> {
    const { pods, outside, model } = this;
    switch (step.do) {
      case 'look':
        return;
      case 'back up':
        pods.backup = await this.servers.backUp();
        return;
      case 'deploy':
        if (step.change === 'view') this.previous = 'none';
        // A pod without the archive cannot use an archived topic.
        await pods.deploy(
          nextBuild(pods.build, step),
          step.rolling && (step.change !== 'archive' || pods.build.archived),
        );
        return void this.note(step, place);
      case 'an hour passes':
        await this.insist((pod) => pod.settle({ skipDelays: true, timeout: PATIENCE.timeoutMs }));
        return void this.note(step, place);
      case 'pause':
        await this.insist(({ admin, names }) => admin.pause(names[step.group]));
        this.paused.add(step.group);
        if (step.group === 'billing') outside.beforePause ??= new Set(model.log.map(({ ref }) => ref));
        return;
      case 'redrive':
      case 'skip':
        return this.release(step, step.do, place);
      case 'end instance':
        if (!model.picture().openOrders.includes(step.order)) return;
        await this.insist(({ admin, names }) => admin.endSagaInstance(names.checkout, step.order));
        return void this.note(step, place);
      case 'erase':
        return this.erase(step, step.person, place);
      case 'import':
        return this.import(step, fileLines(step.file, step.lines), place);
      case 'stall and skip':
        return this.stallAndSkip(step, step.wallet, place);
      case 'replay':
      case 'rebuild':
      case 'rollback':
      case 'repair':
        return this.runJob(step, place);
      case 'read':
        return this.read(step, step.wallet, place);
      default:
        return this.call(step, place);
    }
  }

  /** Repeats a call through outages, on one pod after another. */
  private async insist<Result>(call: (pod: Pod) => Promise<Result>, also: string[] = []): Promise<Result> {
    for (const end = Date.now() + PATIENCE.timeoutMs; ; await last(20)) {
      const pod = await until('there is a pod', () => this.pods.next(), PATIENCE);
      try {
        return await call(pod);
      } catch (error: any) {
        // Just after a rename, an old file can know only the group's former name.
        const passes =
          [...OUTAGES, ...also].includes(error.code) ||
          /has no (group|saga) "(invoicing|purchase)"/.test(error.message);
        if (!this.outside.mayRepeat || !passes || Date.now() > end) throw error;
        this.repeated = true;
      }
    }
  }

  private async call(step: Step & Call, place: number): Promise<void> {
    const { model } = this;
    if (step.do === 'publish changed' && !model.log.some(({ ref }) => ref === `p${step.payment}`)) return;
    const context = {
      place,
      versionOf: (wallet: string) => model.history(wallet).length,
      transaction: this.transaction,
    };
    const attempt = () =>
      this.insist((pod) => makeCall(pod, step, context)).then(
        (result) => ({ result, answer: answerOf(result) }),
        (error: unknown) => ({ result: undefined, answer: refusalOf(error) }),
      );
    const outcomes = await Promise.all(step.twice ? [attempt(), attempt()] : [attempt()]);
    const { result } = outcomes[0]!;

    if (step.do === 'order' || step.do === 'ship') {
      if (!isReceipts(result)) return same('the answer', outcomes[0]!.answer, 'a receipt');
      const at = Number.parseInt(result[0]!.id);
      this.deadlinesUntil = at + SHORT_MS;
      // Events of two streams have no order within one millisecond.
      await until('the clock has moved on', () => Date.now() > at);
      return void this.note(step, place, at);
    }
    if (isReceipts(result)) this.receipts.push(...result);
    for (const wallet of ['outbox', 'schedule soon'].includes(step.do) ? this.walletsOf(step) : [])
      this.coming.set(wallet, step.do);
    this.compare(
      outcomes.map(({ answer }) => answer),
      this.note(step, place),
    );
  }

  /** Of two calls at once, one stores each event. After a repeat, the try whose answer was lost may have done so. */
  private compare(answers: any[], expected: any): void {
    for (const { message, duplicates, ...answer } of answers.map((each) => each ?? {})) {
      const { duplicates: _, ...wanted } = expected ?? {};
      if (!(this.repeated && 'result' in answer)) same(`the answer (${message ?? ''})`, answer, wanted);
      else if (duplicates) return;
    }
    if (!expected?.duplicates) return;
    const stored = expected.duplicates.map((_, place) => answers.filter(({ duplicates }) => !duplicates[place]).length);
    const wanted = expected.duplicates.map((duplicate, place) =>
      Math.min(Number(!duplicate), this.repeated ? stored[place] : 1),
    );
    same('how many receipts are no duplicates', stored, wanted);
  }

  private readonly transaction = async (commit: boolean, work: (tx: unknown) => Promise<unknown>): Promise<void> => {
    const tx = await this.servers.database.pool.connect();
    let end = 'ROLLBACK';
    try {
      await tx.query('BEGIN');
      await work(tx);
      if (commit) end = 'COMMIT';
    } finally {
      await tx.query(end);
      tx.release();
    }
  };

  private walletsOf(step: Step): string[] {
    const { features } = this.scenario;
    if (step.do === 'append') return [appended(step.payments, features)[0]!.wallet];
    if ('payments' in step) return step.payments.map((n) => payment(n, features).wallet);
    if ('payment' in step) return [payment(step.payment, features).wallet];
    if ('command' in step) return command(step).moves.map(({ wallet }) => wallet);
    if (step.do === 'import') return fileLines(step.file, step.lines).map(({ move }) => move.wallet);
    return 'wallet' in step ? [step.wallet] : [];
  }

  /** An event that takes another way could overtake those in the outbox or a schedule. Other wallets need not wait. */
  private async awaitArrivals(step: Step): Promise<void> {
    for (const wallet of this.walletsOf(step)) {
      if ((this.coming.get(wallet) ?? step.do) === step.do) continue;
      const { length } = this.model.history(wallet);
      const arrived = async () => (await stateOf(this.pods.next()!, wallet)).version >= length;
      await until(`${length} events of ${wallet} have arrived`, arrived, PATIENCE);
      this.coming.delete(wallet);
    }
  }

  /** Lets everything finish. Then it compares what the next step depends on, or with `all` everything. */
  private async rest(place: number, all: boolean): Promise<void> {
    const { pods, outside, model } = this;
    // Before the saga is resumed, so that it meets its deadlines late.
    await until('the short deadlines are due', () => Date.now() > this.deadlinesUntil);
    outside.beforePause = undefined;
    for (const group of this.paused) await this.insist(({ admin, names }) => admin.resume(names[group]));
    this.paused.clear();
    await pods.finishDeploy();
    this.note({ do: 'look' }, place);
    const picture = model.picture();
    await until(
      'the bus agrees with the model',
      async () => {
        const pod = pods.next()!;
        await pod.settle({ timeout: PATIENCE.timeoutMs / 4 });
        await lookAtWork(pod, outside, picture);
        if (!all) return true;
        await lookAtApp(pod, outside, picture);
        await lookAsOperator(pod, picture);
        if (pod.build.ledger === 'postgres') await lookAtEffects(this.servers.database.pool, pods.namespace, picture);
        return true;
      },
      PATIENCE,
    );
    this.coming.clear();
  }

  /** A load is current, and so is a view that is read after the receipts. Neither gets a second chance. */
  private async read(step: Step, wallet: string, place: number): Promise<void> {
    // The saga writes to an order's wallet in its own time.
    if (wallet.startsWith('o') && !wallet.startsWith('old')) return;
    const state = await this.insist((pod) => stateOf(pod, wallet));
    const expected = (this.note(step, place) as any).result;
    same('the load', state, expected.state);
    const newest = await this.insist(({ admin }) => admin.trace('wallets', wallet, { limit: 1 }));
    if (newest.version < state.version) return;
    const receipts = [...this.receipts, ...newest.events] as Receipt[];
    const shown = await this.insist((pod) =>
      statementOf(pod, wallet, receipts.length > 0 ? pod.tokenOf(receipts) : undefined),
    );
    same('the view after the receipts', shown, expected.shown);
  }

  private async release(step: Step, action: 'redrive' | 'skip', place: number): Promise<void> {
    const { dead } = this.model.picture();
    const letters = await this.insist(({ admin, names }) => admin.deadLetters(names.billing));
    // The list can be out of date for a moment after a loss.
    if (letters.length !== dead.length || dead.length === 0) return;
    if (action === 'redrive') for (const ref of dead) this.outside.mended.add(ref);
    const refs = letters.map(({ ref }) => ref);
    const release = () => this.insist(({ admin, names }) => admin[action](names.billing, refs));
    const result = await release();
    // Redis may have lost the dead letters just as they were looked for. The count then says so.
    if (step.fault && result < refs.length) await release();
    const expected = this.note(step, place);
    if (!step.fault) this.compare([{ result }], expected);
  }

  private async erase(step: Step, person: string, place: number): Promise<void> {
    const moves = this.model.log.filter((move) => move.person === person && move.memo);
    const hadKey = await this.insist(({ admin }) => admin.erase(person));
    if (moves.length > 0 && !this.repeated) same('the erasure', hadKey, true);
    for (const { ref } of moves) this.outside.erased.add(ref);
    this.hasErased = true;
    this.note(step, place);
  }

  private async import(step: Step, lines: ReturnType<typeof fileLines>, place: number): Promise<void> {
    const file = lines.map(({ move, ...line }) =>
      JSON.stringify({ ...line, topic: 'wallets', type: 'wallet.moved', key: move.wallet, data: move }),
    );
    const result = await this.insist(({ admin }) => admin.importLines(file, { onRejected: () => {} }));
    this.compare([{ result }], this.note(step, place));
  }

  private async stallAndSkip(step: Step, wallet: string, place: number): Promise<void> {
    const move = stalling(place, wallet);
    this.outside.stalls.add(move.ref);
    const receipt = await this.insist(({ bus, eventOf }) => bus.publish(eventOf(move)));
    const ref = `wallets${this.pods.build.partitions ? `:${receipt.partition}` : ''}/${receipt.id}`;
    await until(
      'the stalled event is skipped',
      async () => {
        const { admin, projections, tokenOf } = this.pods.next()!;
        const { error } = await admin.projections.statusOf('statements');
        if (error?.event === ref) await admin.projections.skip('statements', ref);
        // Whether it is past the event, also if the answer to the skip was lost.
        await projections.view('statements').get(wallet, { after: tokenOf(receipt), timeout: 20 });
        return true;
      },
      PATIENCE,
    );
    this.outside.stalls.delete(move.ref);
    this.note(step, place);
  }

  private async runJob(step: Step, place: number): Promise<void> {
    const run = ({ projections }: Pod) =>
      step.do === 'repair'
        ? projections.repair('statements', step.wallet)
        : projections[step.do as 'replay']('statements');
    if (step.do === 'rollback') {
      if (this.previous === 'unknown') return;
      const answer = await this.insist(run as never).then(() => undefined, refusalOf);
      if (this.previous === 'none' || (this.previous === 'kept' && !this.hasErased))
        this.compare([answer], this.previous === 'none' ? { error: 'NOT_FOUND' } : undefined);
      if (answer) return;
    } else {
      // Redis can lose the record of a job.
      await this.insist(run as never, ['NOT_FOUND']);
      if (step.do === 'rebuild') this.previous = this.repeated ? 'unknown' : 'kept';
    }
    this.note(step, place);
  }
}
