import type { DecodedEvent } from '../events/decode.js';
import { isolated } from '../background/isolation.js';
import type { Delivery, Outcome } from './delivery.js';
import type { Ticket } from './flow/flow.js';
import { LedgerInDoubt } from './ledger.js';
import { type Interruption, Run } from './run.js';
import { assertCompleted, type Runner } from './runner.js';

/** One call of a batch handler, with several events. They succeed together or not at all. */
export class BatchCall {
  private readonly items: { event: object; ctx: Run }[];
  private readonly lead: Run;
  private ticket: Ticket | undefined;

  constructor(
    private readonly runner: Runner,
    readonly deliveries: readonly Delivery[],
    events: readonly DecodedEvent[],
  ) {
    this.items = events.map((decoded, place) => {
      const { id, attempt } = deliveries[place]!;
      return { event: decoded.event, ctx: new Run(runner.parts.origin, id, decoded, attempt) };
    });
    this.lead = this.items[0]!.ctx;
    Run.reveal(
      this.lead,
      deliveries.map(({ fields }) => fields),
    );
  }

  interrupt(reason: Interruption): void {
    if (!this.lead.interruption) for (const { ctx } of this.items) ctx.interrupt(reason);
  }

  /** `'refused'` means that the group starts nothing now. Never rejects. */
  async run(): Promise<Outcome[] | 'failed' | 'refused'> {
    const { flow, mayProceed, origin } = this.runner.parts;
    const ticket = flow?.guards ? await flow.takeTicket(this.lead, mayProceed!) : undefined;
    if (ticket && 'outcome' in ticket) return 'refused';
    this.ticket = ticket;
    try {
      const ran = await isolated(() => this.handle());
      await ticket?.ended(ran.includes(true));
      return ran.map((isNew) => ({ outcome: isNew ? 'succeeded' : 'duplicate' }));
    } catch (error) {
      const backing = this.items.find(({ ctx }) => ctx.nacked?.mode === 'back-off')?.ctx;
      if (backing) await flow?.backOff(backing, backing.nacked!.delayMs!);
      else if (!(error instanceof LedgerInDoubt))
        origin.logger.warn(
          {
            size: this.items.length,
            error: Run.failureOf(this.lead, error).message,
          },
          'A batch failed; narrowing it down',
        );
      await ticket?.ended(false);
      return backing ? 'refused' : 'failed';
    }
  }

  /** Returns, for each item, true if it ran and false if it was a duplicate. */
  private async handle(): Promise<boolean[]> {
    const { runner, items, lead } = this;
    const { ledger, ledgerGuard, origin, lossDetector } = runner.parts;
    if (!ledger) return this.invoke(items).then(() => items.map(() => true));
    const records = items.map(({ ctx }) => runner.recordOf(ctx));
    const ran = await ledger.runAllOnce(
      records,
      runner.ledgerTtlMs,
      async (tx, claimed) => {
        for (const { ctx } of items) ctx.tx = tx;
        await this.invoke(items.filter((_, place) => claimed[place]));
        if (lead.interruption === 'fenced') throw lead.signal.reason;
      },
      ledgerGuard,
    );
    for (const { ctx } of items) lossDetector?.note(origin.stream, ctx.id);
    return ran;
  }

  /** Telemetry probes see one run per event. The handler is called inside the first event's run. */
  private async invoke(items: BatchCall['items']): Promise<void> {
    const { runner } = this;
    if (!runner.isWrapped) return this.invokeHandler(items);
    let settle!: (call: Promise<void>) => void;
    const shared = new Promise<void>((resolve) => (settle = resolve));
    const first = () => {
      settle(this.invokeHandler(items));
      return shared;
    };
    await Promise.all(items.map(({ ctx }, place) => runner.probed(ctx, place === 0 ? first : () => shared)));
  }

  private async invokeHandler(items: BatchCall['items']): Promise<void> {
    const { options, clock, origin } = this.runner.parts;
    const { signal, tx, backOff } = this.lead;
    const cancelTimeout =
      options.timeoutMs === undefined ? undefined : clock.after(options.timeoutMs, () => this.interrupt('timeout'));
    this.ticket?.started();
    try {
      await this.deliveries[0]!.gathering!.handler.invoke([...items], { signal, tx, backOff, logger: origin.logger });
    } finally {
      cancelTimeout?.();
    }
    for (const { ctx } of this.items) assertCompleted(ctx);
  }
}
