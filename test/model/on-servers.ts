// Runs a scenario on the real bus, and holds each answer against the model's.
import { setTimeout as last } from 'node:timers/promises';
import type { Receipt } from 'nestjs-streambus';
import { until } from '../support/until.js';
import { answerOf, isReceipts, makeCall, refusalOf, stateOf, statementOf } from './calls.js';
import { appended, command, fileLines, ORDERS, payment, SHORT_MS, WALLETS } from './facts.js';
import { lookAsOperator, lookAtApp, lookAtEffects, lookAtWork, same } from './look.js';
import { Operator } from './operator.js';
import { PATIENCE } from './pods.js';
import { Run } from './run.js';
import { type Call, isCall, LOSSES, nextBuild, type Scenario, type Step } from './scenario.js';
import type { Servers } from './servers.js';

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
  readonly run: Run;
  private readonly operator: Operator;
  /** The wallets for which an event is on its way, and by which way. */
  private readonly coming = new Map<string, string>();
  private readonly receipts: Receipt[] = [];
  private deadlinesUntil = 0;
  constructor(
    private readonly servers: Servers,
    private readonly scenario: Scenario,
  ) {
    this.run = new Run(servers, scenario);
    this.operator = new Operator(this.run);
  }

  async takeAll(): Promise<void> {
    const { scenario } = this;
    const { pods } = this.run;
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
    // An erasure waits for each pod's view in memory, and an old pod's stalls at the first event of a newer schema.
    if (step.do === 'erase' && this.scenario.features.views === 'memory' && this.run.pods.hasOlderSchema())
      await this.run.pods.finishDeploy();
    this.run.repeated = false;
    const [fault, afterMs] = step.fault ?? [];
    const isLoss = LOSSES.includes(fault as never);
    // Without an archive, what Redis loses is lost.
    const strikes = fault && (!isLoss || this.run.pods.build.archived);
    // A loss makes the event of an unsaved dead letter run again, and until it has, there is nothing to release.
    if (strikes && isLoss && (step.do === 'skip' || step.do === 'redrive')) await this.operator.saveBilling();
    const strike = async () => {
      if (!strikes) return;
      const floors = this.confirmedVersions();
      await last(afterMs);
      await this.run.pods.strike(fault);
      if (isLoss && step.do !== 'deploy') await this.loadAtLeast(floors);
    };
    if (strikes) this.run.outside.mayRepeat = true;
    if (UNDISTURBED.includes(step.do)) await this.act(step, place).then(strike);
    else
      for (const end of await Promise.allSettled([this.act(step, place), strike()]))
        if (end.status === 'rejected') throw end.reason;
    if (strikes && isLoss) this.operator.noteLoss();
    same('what the handlers saw', this.run.outside.violations, []);
  }

  /** By wallet, how many events it is known to have. */
  private confirmedVersions(): [string, number][] {
    const wallets = WALLETS.filter((wallet) => !this.coming.has(wallet));
    return wallets.map((wallet) => [wallet, this.run.model.history(wallet).length]);
  }

  /** Just after a loss, before the pods have restored Redis, no load may give less than was confirmed. */
  private async loadAtLeast(floors: [string, number][]): Promise<void> {
    await Promise.all(
      floors.map(async ([wallet, floor]) => {
        const { version } = await this.run.insist((pod) => stateOf(pod, wallet));
        same(`the version of ${wallet} after the loss`, Math.min(version, floor), floor);
      }),
    );
  }

  private async act(step: Step, place: number): Promise<void> {
    const { pods } = this.run;
    switch (step.do) {
      case 'look':
        return;
      case 'back up':
        pods.backup = await this.servers.backUp();
        return;
      case 'deploy':
        if (step.change === 'view') this.operator.noteNewVersion();
        // A pod without the archive cannot use an archived topic.
        await pods.deploy(
          nextBuild(pods.build, step),
          step.rolling && (step.change !== 'archive' || pods.build.archived),
        );
        return void this.run.note(step, place);
      case 'an hour passes':
        await this.run.insist((pod) => pod.settle({ skipDelays: true, timeout: PATIENCE.timeoutMs }));
        return void this.run.note(step, place);
      case 'read':
        return this.read(step, step.wallet, place);
      default:
        return isCall(step) ? this.call(step, place) : this.operator.act(step, place);
    }
  }

  private async call(step: Step & Call, place: number): Promise<void> {
    const { model } = this.run;
    if (step.do === 'publish changed' && !model.log.some(({ ref }) => ref === `p${step.payment}`)) return;
    const context = {
      place,
      versionOf: (wallet: string) => model.history(wallet).length,
      transaction: this.transaction,
    };
    const attempt = () =>
      this.run
        .insist((pod) => makeCall(pod, step, context))
        .then(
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
      return void this.run.note(step, place, at);
    }
    if (isReceipts(result)) this.receipts.push(...result);
    for (const wallet of ['outbox', 'schedule soon'].includes(step.do) ? this.walletsOf(step) : [])
      this.coming.set(wallet, step.do);
    this.run.compare(
      outcomes.map(({ answer }) => answer),
      this.run.note(step, place),
    );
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
      const { length } = this.run.model.history(wallet);
      const arrived = async () => (await stateOf(this.run.pods.next()!, wallet)).version >= length;
      await until(`${length} events of ${wallet} have arrived`, arrived, PATIENCE);
      this.coming.delete(wallet);
    }
  }

  /** Lets everything finish. Then it compares what the next step depends on, or with `all` everything. */
  private async rest(place: number, all: boolean): Promise<void> {
    const { pods, outside, model } = this.run;
    // Before the saga is resumed, so that it meets its deadlines late.
    await until('the short deadlines are due', () => Date.now() > this.deadlinesUntil);
    await this.operator.resumeAll();
    await pods.finishDeploy();
    this.run.note({ do: 'look' }, place);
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
    if (ORDERS.includes(wallet)) return;
    const state = await this.run.insist((pod) => stateOf(pod, wallet));
    const expected = (this.run.note(step, place) as any).result;
    same('the load', state, expected.state);
    const newest = await this.run.insist(({ admin }) => admin.trace('wallets', wallet, { limit: 1 }));
    if (newest.version < state.version) return;
    const receipts = [...this.receipts, ...newest.events] as Receipt[];
    const shown = await this.run.insist((pod) =>
      statementOf(pod, wallet, receipts.length > 0 ? pod.tokenOf(receipts) : undefined),
    );
    same('the view after the receipts', shown, expected.shown);
  }
}
