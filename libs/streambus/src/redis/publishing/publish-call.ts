import { isOutage, reworded, StreamBusError } from '../../core/errors.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import type { AppendConditions } from '../../core/publishing/ports.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import { PartlyRefused } from '../../core/publishing/refusal.js';
import type { Append } from './append-batch.js';

// The estimated memory of a queued event beyond its text, in bytes.
const EVENT_OVERHEAD = 500;

/** One call to `publish` or `publishAll`, from its start until every stream that it writes to has answered. */
export class PublishCall {
  readonly receipts: Promise<Receipt[]>;
  readonly size: number = 0;
  ended = false;
  /** How many of its parts may be stored. */
  sent = 0;
  private readonly collected: Receipt[] = [];
  private unanswered: number;
  private error: StreamBusError | undefined;
  private resolve!: (receipts: Receipt[]) => void;
  private reject!: (error: StreamBusError) => void;

  constructor(
    readonly events: readonly EncodedEvent[],
    readonly conditions: AppendConditions,
    readonly deadline: number,
    private readonly onEnd: (call: PublishCall) => void,
  ) {
    this.unanswered = events.length;
    for (const { data, meta } of events) this.size += data.length + meta.length + EVENT_OVERHEAD;
    this.receipts = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  /** The events at these places, for one stream. */
  part(places: readonly number[]): Append {
    return new Part(this, places);
  }

  /** A call that fails in one stream still waits for the others, so that its caller's retry comes after them. */
  answer(places: readonly number[], outcome: Receipt[] | StreamBusError): void {
    // An outage error wins over a refusal, since the caller then cannot be sure what was stored.
    if (outcome instanceof StreamBusError) this.error = isOutage(outcome) ? outcome : (this.error ?? outcome);
    else places.forEach((place, index) => (this.collected[place] = outcome[index]!));
    this.unanswered -= places.length;
    if (this.unanswered === 0) this.end(this.error);
  }

  end(error: StreamBusError | undefined): void {
    if (this.ended) return;
    this.ended = true;
    this.onEnd(this);
    if (!error) this.resolve(this.collected);
    else if (this.conditions.reportsStored && error.code === 'DUPLICATE_CONFLICT')
      this.reject(new PartlyRefused(error, new Set(this.collected.flatMap((_, place) => place))));
    else this.reject(isOutage(error) ? withFate(error, this.sent > 0, this.conditions) : error);
  }
}

class Part implements Append {
  readonly events: readonly EncodedEvent[];
  readonly conditions: AppendConditions;

  constructor(
    private readonly call: PublishCall,
    private readonly places: readonly number[],
  ) {
    this.events = places.length === call.events.length ? call.events : places.map((place) => call.events[place]!);
    this.conditions = call.conditions;
  }

  get abandoned(): boolean {
    return this.call.ended;
  }

  sending(sent: boolean): void {
    this.call.sent += sent ? 1 : -1;
  }

  settle(outcome: Receipt[] | StreamBusError): void {
    this.call.answer(this.places, outcome);
  }
}

function withFate(error: StreamBusError, sent: boolean, { command, expected }: AppendConditions): StreamBusError {
  const repeat = command
    ? 'a retry with its command ID is safe'
    : expected?.[0]?.id === undefined
      ? 'a retry with its business ID is safe'
      : 'a retry could apply the command twice, so give such calls the "command" option';
  const unsent = command ? `This call has stored nothing; ${repeat}.` : 'The event was not sent, and so is not stored.';
  return reworded(error, `${error.message} ${sent ? `The event may or may not be stored; ${repeat}.` : unsent}`);
}
