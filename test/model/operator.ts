import { until } from '../support/until.js';
import type { Pod } from './app.js';
import { refusalOf } from './calls.js';
import { fileLines, stalling } from './facts.js';
import { same } from './look.js';
import { PATIENCE } from './pods.js';
import type { Run } from './run.js';
import type { Step } from './scenario.js';

/** What an operator does, through `BusAdmin` and `Projections`. */
export class Operator {
  private readonly paused = new Set<'billing' | 'checkout'>();
  /** Whether there is a generation to roll back to. A loss may have removed it. */
  private previous: 'none' | 'kept' | 'perhaps' | 'unknown' = 'none';
  /** An erasure removes the previous generation, also one that was made just after it. */
  private hasErased = false;

  constructor(private readonly run: Run) {}

  async act(step: Step, place: number): Promise<void> {
    const { outside, model } = this.run;
    switch (step.do) {
      case 'pause':
        await this.run.insist(({ admin, names }) => admin.pause(names[step.group]));
        this.paused.add(step.group);
        if (step.group === 'billing') outside.beforePause ??= new Set(model.log.map(({ ref }) => ref));
        return;
      case 'redrive':
      case 'skip':
        return this.release(step, step.do, place);
      case 'end instance':
        if (!model.picture().openOrders.includes(step.order)) return;
        await this.run.insist(({ admin, names }) => admin.endSagaInstance(names.checkout, step.order));
        return void this.run.note(step, place);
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
      default:
        throw new Error(`${step.do} is no operator's step`);
    }
  }

  async resumeAll(): Promise<void> {
    this.run.outside.beforePause = undefined;
    for (const group of this.paused) await this.run.insist(({ admin, names }) => admin.resume(names[group]));
    this.paused.clear();
  }

  /** Has the archive save the group, by a change that changes nothing. */
  async saveBilling(): Promise<void> {
    const action = this.paused.has('billing') ? 'pause' : 'resume';
    await this.run.insist(({ admin, names }) => admin[action](names.billing));
  }

  noteNewVersion(): void {
    this.previous = 'none';
  }

  noteLoss(): void {
    if (this.previous === 'kept') this.previous = 'perhaps';
  }

  private async release(step: Step, action: 'redrive' | 'skip', place: number): Promise<void> {
    const { dead } = this.run.model.picture();
    const letters = await this.run.insist(({ admin, names }) => admin.deadLetters(names.billing));
    // The list can be out of date for a moment after a loss.
    if (letters.length !== dead.length || dead.length === 0) return;
    if (action === 'redrive') for (const ref of dead) this.run.outside.mended.add(ref);
    const refs = letters.map(({ ref }) => ref);
    const release = () => this.run.insist(({ admin, names }) => admin[action](names.billing, refs));
    const result = await release();
    // Redis may have lost the dead letters just as they were looked for. The count then says so.
    if (step.fault && result < refs.length) await release();
    const expected = this.run.note(step, place);
    if (!step.fault) this.run.compare([{ result }], expected);
  }

  private async erase(step: Step, person: string, place: number): Promise<void> {
    const moves = this.run.model.log.filter((move) => move.person === person && move.memo);
    const hadKey = await this.run.insist(({ admin }) => admin.erase(person));
    if (moves.length > 0 && !this.run.repeated) same('the erasure', hadKey, true);
    for (const { ref } of moves) this.run.outside.erased.add(ref);
    this.hasErased = true;
    this.run.note(step, place);
  }

  private async import(step: Step, lines: ReturnType<typeof fileLines>, place: number): Promise<void> {
    const file = lines.map(({ move, ...line }) =>
      JSON.stringify({ ...line, topic: 'wallets', type: 'wallet.moved', key: move.wallet, data: move }),
    );
    const result = await this.run.insist(({ admin }) => admin.importLines(file, { onRejected: () => {} }));
    this.run.compare([{ result }], this.run.note(step, place));
  }

  private async stallAndSkip(step: Step, wallet: string, place: number): Promise<void> {
    const move = stalling(place, wallet);
    this.run.outside.stalls.add(move.ref);
    const receipt = await this.run.insist(({ bus, eventOf }) => bus.publish(eventOf(move)));
    const ref = `wallets${this.run.pods.build.partitions ? `:${receipt.partition}` : ''}/${receipt.id}`;
    await until(
      'the stalled event is skipped',
      async () => {
        const { admin, projections, tokenOf } = this.run.pods.next()!;
        const { error } = await admin.projections.statusOf('statements');
        if (error?.event === ref) await admin.projections.skip('statements', ref);
        // Whether it is past the event, also if the answer to the skip was lost.
        await projections.view('statements').get(wallet, { after: tokenOf(receipt), timeout: 20 });
        return true;
      },
      PATIENCE,
    );
    this.run.outside.stalls.delete(move.ref);
    this.run.note(step, place);
  }

  private async runJob(step: Step, place: number): Promise<void> {
    const run = ({ projections }: Pod) =>
      step.do === 'repair'
        ? projections.repair('statements', step.wallet)
        : projections[step.do as 'replay']('statements');
    if (step.do === 'rollback') {
      if (this.previous === 'unknown') return;
      const answer = await this.run.insist(run as never).then(() => undefined, refusalOf);
      if (this.previous === 'none' || (this.previous === 'kept' && !this.hasErased))
        this.run.compare([answer], this.previous === 'none' ? { error: 'NOT_FOUND' } : undefined);
      if (answer) return;
    } else {
      // Redis can lose the record of a job.
      await this.run.insist(run as never, ['NOT_FOUND']);
      if (step.do === 'rebuild') this.previous = this.run.repeated ? 'unknown' : 'kept';
    }
    this.run.note(step, place);
  }
}
