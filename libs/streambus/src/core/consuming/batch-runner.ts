import { contextOf } from '../context.js';
import type { DecodedEvent } from '../events/decode.js';
import { isSealed } from '../events/personal-fields.js';
import { BatchCall } from './batch-call.js';
import { type Delivery, type Outcome, UNKNOWN_FIELD } from './delivery.js';
import type { Interruption } from './run.js';
import type { Runner } from './runner.js';

const WAIT: Outcome = { outcome: 'wait' };

/** Takes many deliveries of one stream through a batch handler. */
export class BatchRunner {
  constructor(private readonly runner: Runner) {}

  /** Marks a delivery that can join a batch. Any other runs alone. */
  prepare(delivery: Delivery): void {
    const { handlers, decoder, clock, context } = this.runner.parts;
    if (delivery.suspect || delivery.fields.length === 0 || delivery.ledgerField === UNKNOWN_FIELD) return;
    // Personal data is opened only just before the call.
    const read = this.runner.read(delivery.fields);
    if (read.kind !== 'event' && read.kind !== 'sealed') return;
    const decoded = read.kind === 'event' ? read : undefined;
    const handler = handlers.get(decoder.definitionOf(read.type)!.type)!.batch;
    if (handler)
      delivery.gathering = {
        handler,
        decoded,
        until: clock.now() + handler.waitMs,
        context: context ? contextOf((decoded ?? decoder.envelope(delivery.fields)).meta) : '',
      };
  }

  /** Returns one outcome per delivery. Never rejects. */
  async run(deliveries: readonly Delivery[]): Promise<Outcome[]> {
    const narrowing = new Narrowing(this.runner);
    const { runs } = this.runner;
    const places = deliveries.map((delivery) =>
      runs.add({ id: delivery.id, interrupt: (reason) => narrowing.interrupt(delivery, reason) }),
    );
    await narrowing.run(deliveries, true);
    for (const place of places) runs.remove(place);
    return deliveries.map((delivery) => narrowing.outcomeOf(delivery));
  }
}

/** Runs a batch, and after a failure each half in turn, until the event at fault stands alone. */
class Narrowing {
  private readonly outcomes = new Map<Delivery, Outcome>();
  private readonly cancelled = new Set<Delivery>();
  /** Gates with an entry that is going back to Redis. Their later entries must not run before it. */
  private readonly shut = new Set<string>();
  private call: BatchCall | undefined;
  private stopped: Outcome | undefined;

  constructor(private readonly runner: Runner) {}

  outcomeOf(delivery: Delivery): Outcome {
    return (
      this.outcomes.get(delivery) ?? (this.cancelled.has(delivery) ? { outcome: 'cancelled' } : (this.stopped ?? WAIT))
    );
  }

  interrupt(delivery: Delivery, reason: Interruption): void {
    if (reason === 'cancelled') this.cancelled.add(delivery);
    else this.stopped = { outcome: 'hand-back' };
    if (this.call?.deliveries.some(({ id }) => id === delivery.id)) this.call.interrupt(reason);
  }

  async run(part: readonly Delivery[], isWhole = false): Promise<void> {
    if (!isWhole && this.runner.parts.mayProceed?.() === false) this.stopped ??= WAIT;
    const open = part.filter((delivery) => !this.shut.has(delivery.gate) && !this.cancelled.has(delivery));
    if (this.stopped || open.length === 0) return;
    if (open.length === 1) return this.runAlone(open[0]!);
    const isPersonal = open.some(({ fields }) => isSealed(fields));
    // If decryption fails, the batch is split until each event runs alone and gets the usual error handling.
    const given = isPersonal ? await this.runner.open(open).catch(() => undefined) : open;
    // The handler may have changed its events, so a second call gets fresh ones.
    const events = given?.map(({ gathering, fields }) => (isWhole && gathering!.decoded) || this.runner.read(fields));
    const isSound = events?.every((decoded) => decoded.kind === 'event') && !this.stopped;
    const result = isSound
      ? await (this.call = new BatchCall(this.runner, given!, events as DecodedEvent[])).run()
      : 'failed';
    this.call = undefined;
    if (result === 'refused') this.stopped ??= WAIT;
    else if (result !== 'failed') open.forEach((delivery, place) => this.outcomes.set(delivery, result[place]!));
    else {
      await this.run(open.slice(0, open.length >> 1));
      await this.run(open.slice(open.length >> 1));
    }
  }

  private async runAlone(delivery: Delivery): Promise<void> {
    const result = await this.runner.run(delivery);
    this.outcomes.set(delivery, result);
    if (delivery.gate !== '' && !['succeeded', 'duplicate', 'cancelled'].includes(result.outcome))
      this.shut.add(delivery.gate);
  }
}
