import { type ContextOptions, inContext } from '../context.js';
import { EntryDecoder, whyUnknown } from '../events/decode.js';
import type { EventDefinition } from '../events/event-type.js';
import { isolated } from '../background/isolation.js';
import { failureWithoutPersonalData } from '../events/hiding.js';
import { isSealed } from '../events/personal-fields.js';
import type { PersonalData } from '../personal/personal-data.js';
import { SparseLog } from '../reporting/sparse-log.js';
import type { Env } from '../env.js';
import type { ArrivalOrder } from './arrival-order.js';
import { fieldsOfMessage } from './broadcast.js';
import type { BroadcastContext } from './on-broadcast.js';

// Pub/Sub cannot slow a sender down, so a listener that falls this far behind misses broadcasts.
const MAX_RUNNING = 10_000;
const MAX_RUNNING_CHARACTERS = 64 * 1024 * 1024;

/** One `@OnBroadcast` method. */
export interface ListenerDefinition {
  /** Such as `Prices.forget`. */
  readonly name: string;
  readonly event: EventDefinition;
  invoke(event: object, context: BroadcastContext): unknown;
}

/** Runs one method for each message, on its own copy of the event, so that listeners cannot affect each other. */
export class BroadcastListener {
  private readonly decoder: EntryDecoder;
  private readonly log: SparseLog;
  private readonly running = new Set<Promise<void>>();
  private characters = 0;
  private isOpen = false;
  private markOpen!: () => void;
  /** Messages wait for this until the application has booted. */
  private readonly opened = new Promise<void>((resolve) => (this.markOpen = resolve));

  constructor(
    private readonly definition: ListenerDefinition,
    private readonly order: ArrivalOrder,
    private readonly env: Env & { personal: PersonalData; context?: ContextOptions },
  ) {
    const { name, event } = definition;
    this.decoder = new EntryDecoder({}, new Map([[event.type, event]]));
    this.log = new SparseLog(env.logger.child({ listener: name, type: event.type }), env.clock);
  }

  receive(message: string): void {
    if (this.running.size >= MAX_RUNNING || this.characters >= MAX_RUNNING_CHARACTERS) {
      return this.log.error({ running: this.running.size }, 'A broadcast was dropped: its listener is too far behind');
    }
    this.characters += message.length;
    const run = isolated(() => this.run(message)).finally(() => {
      this.characters -= message.length;
      this.running.delete(run);
    });
    this.running.add(run);
  }

  open(): void {
    this.isOpen = true;
    this.markOpen();
  }

  /** Resolves once the calls that are running now have ended. */
  async idle(): Promise<void> {
    if (this.isOpen) await Promise.all(this.running);
  }

  private async decrypt(fields: string[]): Promise<string[]> {
    await this.opened;
    return isSealed(fields) ? (await this.env.personal.open([fields], this.decoder))[0]! : fields;
  }

  private async run(message: string): Promise<void> {
    let fields = fieldsOfMessage(message);
    try {
      fields = await this.order.inTurn(this.decrypt(fields));
      const decoded = this.decoder.decode(fields);
      if (decoded.kind !== 'event') {
        const error = decoded.kind === 'invalid' ? decoded.error.message : `It ${whyUnknown(decoded)}`;
        return this.log.error({ error }, 'A broadcast was dropped: it cannot be read');
      }
      const { event, type, meta } = decoded;
      await inContext(this.env.context, meta, async () => {
        await this.definition.invoke(event, { type, meta });
      });
    } catch (thrown) {
      const { message: error, stack } = failureWithoutPersonalData(thrown, [fields]);
      this.log.error({ error, stack }, 'A broadcast listener failed');
    }
  }
}
