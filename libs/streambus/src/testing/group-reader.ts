import type { DeadLetter } from '../core/consuming/dead-letter.js';
import type { Outcome } from '../core/consuming/delivery.js';
import type { GroupDefinition } from '../core/consuming/group-definition.js';
import { Runner } from '../core/consuming/runner.js';
import { EntryDecoder, ledgerFieldOf, unreadable } from '../core/events/decode.js';
import { compareIds } from '../core/log/stream-id.js';
import type { Probe } from '../core/reporting/telemetry.js';
import { topicFrom } from '../core/topic.js';
import { deadLetterOf, type DeadRow } from '../redis/consuming/dead-row.js';
import type { OfflineEnv } from './offline-env.js';
import type { Recorded } from './recording.js';
import { Remembered } from './test-clock.js';

/** A key's unfinished entries. The first is tried next, at `dueMs`. */
interface Lane {
  queue: Recorded[];
  attempt: number;
  dueMs: number;
  failingSince?: number;
}

interface DeadEntry {
  recorded: Recorded;
  row: Omit<DeadRow, 'behind'>;
  /** The lane that this dead letter blocks, if it does. */
  held: Lane | undefined;
}

/** One group, run by the real runner, one event at a time. */
export class GroupReader {
  private readonly runners = new Map<string, Runner>();
  private readonly ledger: Remembered<true>;
  private readonly lanes = new Map<string, Lane>();
  private readonly dead: DeadEntry[] = [];
  private position = 0;
  private failure: { thrown: unknown } | undefined;

  constructor(
    readonly definition: GroupDefinition,
    private readonly entries: readonly Recorded[],
    private readonly env: OfflineEnv,
  ) {
    const { namespace, logger, tx, clock, context, personal } = env;
    const { storedAs: group, options } = definition;
    const probe: Probe = {
      aroundHandler: (_labels, context, handle) => {
        if (options.ledger && options.ledger.store) Object.assign(context, { tx });
        return handle().catch((thrown: unknown) => {
          this.failure = { thrown };
          throw thrown;
        });
      },
    };
    this.ledger = new Remembered(clock);
    for (const [topic, handlers] of definition.handlers) {
      const origin = { namespace, group, topic, partition: 0, stream: topic, logger: logger.child({ group }) };
      const decoder = new EntryDecoder({}, new Map([...handlers].map(([type, one]) => [type, one.definition])));
      this.runners.set(
        topic,
        new Runner({
          origin,
          options,
          handlers,
          decoder,
          ledger: undefined,
          probes: [probe],
          context,
          clock,
          personal,
        }),
      );
    }
  }

  /** When its next retry is due. */
  get dueMs(): number {
    return Array.from(this.lanes.values()).reduce((first, { dueMs }) => Math.min(first, dueMs), Infinity);
  }

  /** With `realistic: false`, throws what a handler throws, and the next call is the retry. */
  async readThrough(count: number): Promise<void> {
    while (this.position < count) {
      const recorded = this.entries[this.position++]!;
      const { topic, type } = recorded.encoded;
      if (this.runners.get(topic)?.parts.decoder.definitionOf(type))
        await this.run(this.laneOf(recorded), (queue) => queue.push(recorded));
    }
  }

  async runDue(): Promise<void> {
    // A copy, since a run adds and removes lanes.
    for (const name of Array.from(this.lanes.keys())) await this.run(name);
  }

  deadLetters(): DeadLetter[] {
    return this.dead.map((entry) => this.letterOf(entry));
  }

  /** Releases all dead letters: a redrive queues each at the front of its key, a skip drops it. Returns how many. */
  release(action: 'redrive' | 'skip'): number {
    const released = this.dead.splice(0);
    // Newest first, so that each ends up in front of the later ones.
    const newestFirst = released.toSorted((a, b) => compareIds(b.recorded.receipt.id, a.recorded.receipt.id));
    for (const { recorded, held } of newestFirst) {
      const lane = this.open(this.laneOf(recorded));
      if (held) lane.dueMs = 0;
      if (action === 'redrive') lane.queue.splice(lane.attempt > 1 ? 1 : 0, 0, recorded);
    }
    return released.length;
  }

  private laneOf({ encoded: { topic, key }, receipt }: Recorded): string {
    if (!this.env.realistic) return '';
    return this.definition.options.order === 'key' && key !== undefined ? `${topic} ${key}` : receipt.id;
  }

  private open(name: string): Lane {
    if (!this.lanes.has(name)) this.lanes.set(name, { queue: [], attempt: 1, dueMs: 0 });
    return this.lanes.get(name)!;
  }

  private async run(name: string, add?: (queue: Recorded[]) => void): Promise<void> {
    const lane = this.open(name);
    add?.(lane.queue);
    while (lane.queue.length > 0 && lane.dueMs <= this.env.clock.now()) await this.runFirst(lane);
    if (lane.queue.length === 0 && lane.dueMs !== Infinity) this.lanes.delete(name);
  }

  private async runFirst(lane: Lane): Promise<void> {
    const { name, options } = this.definition;
    const { realistic, clock } = this.env;
    const recorded = lane.queue[0]!;
    const {
      receipt: { id, topic },
      fields,
    } = recorded;
    const runner = this.runners.get(topic)!;
    const decoded = runner.read(this.env.personal.openNow(fields)!);
    const ledgerField = options.ledger && decoded.kind === 'event' ? ledgerFieldOf(decoded) : '';
    const record = ledgerField && `${topic} ${ledgerField}`;
    const batch = options.delivery === 'at-least-once' ? { sequence: 0, left: 1 } : undefined;
    const { attempt, failingSince } = lane;
    this.failure = undefined;
    const result: Outcome = this.ledger.get(record)
      ? { outcome: 'duplicate' }
      : await runner.run({
          id,
          fields,
          gate: '',
          ledgerField,
          size: 0,
          batch,
          attempt,
          failingSince,
          reclaimed: false,
          suspect: false,
        });

    const { outcome } = result;
    if (outcome === 'retry') Object.assign(lane, { attempt: attempt + 1, failingSince: failingSince ?? clock.now() });
    if (outcome === 'retry' || outcome === 'hand-back')
      lane.dueMs = realistic ? clock.now() + Math.max(1, result.delayMs ?? 0) : 0;
    else if (outcome === 'stuck' && realistic) lane.dueMs = Infinity;
    else Object.assign(lane, { queue: lane.queue.slice(1), attempt: 1, failingSince: undefined });
    if (options.ledger && (outcome === 'succeeded' || (realistic && !batch)))
      this.ledger.set(record, true, options.ledger.ttlMs);
    if (outcome === 'dead' && batch) await this.addDeadLetter(lane, recorded, result);
    if (realistic || outcome === 'succeeded' || outcome === 'duplicate') return;

    if (this.failure) throw (this.failure as { thrown: unknown }).thrown;
    if (decoded.kind !== 'event') throw unreadable(decoded, `Event ${topic}/${id} of group "${name}"`);
  }

  private async addDeadLetter(
    lane: Lane,
    recorded: Recorded,
    letter: Extract<Outcome, { outcome: 'dead' }>,
  ): Promise<void> {
    const { options, onDeadLetter } = this.definition;
    const { realistic, clock } = this.env;
    const holds = realistic && options.onDead === 'hold' && this.laneOf(recorded) !== recorded.receipt.id;
    const entry = {
      recorded,
      row: { id: recorded.receipt.id, letter: { ...letter, at: clock.now() } },
      held: holds ? lane : undefined,
    };
    if (holds) lane.dueMs = Infinity;
    this.dead.push(entry);
    for (const listener of onDeadLetter) await listener(this.letterOf(entry));
  }

  private letterOf({ recorded: { encoded, fields }, row, held }: DeadEntry): DeadLetter {
    const { topic, type, key, businessId = null } = encoded;
    const stream = { name: topic, topic: topicFrom(topic, {}), partition: 0 };
    return deadLetterOf(stream, { ...row, behind: held?.queue.length ?? -1 }, { type, key, businessId, fields });
  }
}
