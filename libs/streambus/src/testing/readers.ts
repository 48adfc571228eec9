import type { Logger } from 'pino';
import { systemClock } from '../core/clock.js';
import type { GroupDefinition } from '../core/consuming/group-definition.js';
import { ledgerFieldOf, Runner } from '../core/consuming/runner.js';
import { StreamBusError } from '../core/errors.js';
import { EntryDecoder } from '../core/events/decode.js';
import { OfflineProjection } from '../core/projecting/offline-projection.js';
import type { ProjectionDefinition } from '../core/projecting/projection.js';
import type { ViewTarget } from '../core/projecting/view.js';
import type { Probe } from '../core/telemetry.js';
import type { Recorded } from './recording.js';

export interface ReaderEnv {
  namespace: string;
  logger: Logger;
  tx?: unknown;
}

/** One group, run by the real runner, one event at a time. */
export class GroupReader {
  private readonly runners = new Map<string, Runner>();
  private readonly ledger = new Set<string>();
  private position = 0;
  private attempt = 1;
  private failure: { thrown: unknown } | undefined;

  constructor(
    private readonly definition: GroupDefinition,
    private readonly entries: readonly Recorded[],
    { namespace, logger, tx }: ReaderEnv,
  ) {
    const { name: group, options } = definition;
    const probe: Probe = {
      aroundHandler: (_labels, context, handle) => {
        if (options.ledger && options.ledger.store) Object.assign(context, { tx });
        return handle().catch((thrown: unknown) => {
          this.failure = { thrown };
          throw thrown;
        });
      },
    };
    for (const [topic, handlers] of definition.handlers) {
      const origin = { namespace, group, topic, partition: 0, stream: topic, logger: logger.child({ group }) };
      const decoder = new EntryDecoder({}, new Map([...handlers].map(([type, one]) => [type, one.definition])));
      const parts = { origin, options, handlers, decoder, ledger: undefined, probes: [probe], clock: systemClock };
      this.runners.set(topic, new Runner(parts));
    }
  }

  /** Throws what a handler throws. An event that Redis would deliver again stays first in line. */
  async readThrough(count: number): Promise<void> {
    while (this.position < count) await this.read(this.entries[this.position]!);
  }

  private async read({ receipt: { id, topic }, fields }: Recorded): Promise<void> {
    const { name, options } = this.definition;
    const runner = this.runners.get(topic);
    const decoded = runner?.read(fields);
    if (!runner || !decoded || decoded.kind === 'unknown-type') return this.moveOn();
    const ledgerField = options.ledger && decoded.kind === 'event' ? ledgerFieldOf(decoded) : '';
    const record = ledgerField && `${topic} ${ledgerField}`;
    if (this.ledger.has(record)) return this.moveOn();

    const batch = options.delivery === 'at-least-once' ? { sequence: 0, left: 1 } : undefined;
    const { attempt } = this;
    const { outcome } = await runner.run({
      id,
      fields,
      gate: '',
      ledgerField,
      size: 0,
      batch,
      attempt,
      reclaimed: false,
      suspect: false,
    });
    if (outcome === 'retry') this.attempt++;
    else if (outcome !== 'hand-back') this.moveOn();
    if (outcome === 'succeeded' && record) this.ledger.add(record);
    if (outcome === 'succeeded') return;

    const { failure } = this;
    this.failure = undefined;
    if (failure) throw failure.thrown;
    if (decoded.kind === 'invalid') throw decoded.error;
    throw new StreamBusError('INVALID_EVENT', `Group "${name}" reads an older schema than ${topic}/${id} has.`);
  }

  private moveOn(): void {
    this.position++;
    this.attempt = 1;
  }
}

/** One projection, written by the real writer to a memory store. */
export class ProjectionReader {
  readonly target: ViewTarget;
  private readonly projection: OfflineProjection;
  private position = 0;
  private turn: Promise<void> = Promise.resolve();

  constructor(
    definition: ProjectionDefinition,
    private readonly entries: readonly Recorded[],
    logger: Logger,
  ) {
    this.projection = new OfflineProjection(definition, logger);
    const { target } = this.projection;
    this.target = {
      ...target,
      // Only a read with `after` asks this, and it would otherwise wait for a delivery that nobody requests.
      streamOf: async (topic, partition) => {
        await this.readThrough(entries.length);
        return target.streamOf(topic, partition);
      },
    };
  }

  /** Fails with `APPLY_FAILED`, and then stays before that event. */
  readThrough(count: number): Promise<void> {
    const read = async () => {
      for (; this.position < count; this.position++) {
        const { receipt, fields } = this.entries[this.position]!;
        await this.projection.apply(receipt.topic, receipt.id, fields);
      }
    };
    return (this.turn = this.turn.then(read, read));
  }
}
