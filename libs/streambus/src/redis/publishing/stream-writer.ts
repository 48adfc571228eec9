import { randomBytes } from 'node:crypto';
import { type Backoff, backoffMs } from '../../core/backoff.js';
import { sleep } from '../../core/clock.js';
import { configError, isPassing, type StreamBusError } from '../../core/errors.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import type { BusEnv } from '../bus-env.js';
import { type Argument, type Connection, runScript } from '../connection.js';
import type { Stream } from '../keys.js';
import { toBusError } from '../redis-error.js';
import { type Append, type AppendReply, outcomesOf } from './append-batch.js';
import { type Destination, INTO_STREAM } from './destination.js';
import type { Durability } from './durability.js';

// A batch is one script, which should hold Redis for a few milliseconds. One call is never split.
const BATCH_EVENTS = 250;
const BATCH_CHARACTERS = 1024 * 1024;

export const RESEND_BACKOFF: Backoff = { delayMs: 20, maxDelayMs: 500 };

/** What all the writers of one sink share. */
export interface Outlet {
  readonly connection: Connection;
  readonly destination: Destination;
  readonly durability: Durability | undefined;
  readonly closed: AbortSignal;
  /** Redis has failed a write to this key. */
  failed(key: string): void;
}

/**
 * Sends the appends of one stream in order, one batch at a time. Batches are numbered, so Redis answers a resend from
 * memory and ignores a batch that arrives after its successor.
 */
export class StreamWriter {
  /** Why the current batch has not got through yet, if it has failed. */
  obstacle: StreamBusError | undefined;
  private readonly keys: string[];
  private queue: Append[] = [];
  private sequence = 0;
  private writing = false;

  constructor(
    private readonly stream: Stream,
    private readonly outlet: Outlet,
    private readonly env: BusEnv,
  ) {
    const lastBatch = stream.beside('publisher', randomBytes(12).toString('base64url'));
    this.keys = [...outlet.destination.keys(stream), stream.meta, lastBatch];
  }

  add(append: Append): void {
    const calls = this.queue.push(append);
    // After the current run of promises, so that concurrent calls share a batch. A full one need not wait for the rest.
    if (calls === 1) process.nextTick(() => void this.writeAll());
    else if (calls === BATCH_EVENTS) void this.writeAll();
  }

  private async writeAll(): Promise<void> {
    if (this.writing) return;
    this.writing = true;
    let answer: (() => void) | undefined;
    for (let batch = this.takeBatch(); batch.length > 0; batch = this.takeBatch()) {
      const sending = this.send(batch);
      // Redis works on this batch while the callers of the last one are answered.
      answer?.();
      answer = await sending;
    }
    this.writing = false;
    answer?.();
  }

  private takeBatch(): Append[] {
    let [taken, events, characters] = [0, 0, 0];
    for (const append of this.queue) {
      if (events > 0 && (events + append.events.length > BATCH_EVENTS || characters >= BATCH_CHARACTERS)) break;
      taken++;
      if (append.abandoned) continue;
      events += append.events.length;
      for (const { data, meta } of append.events) characters += data.length + meta.length;
    }
    return this.queue.splice(0, taken).filter((append) => !append.abandoned);
  }

  /** Never rejects. Resolves to the function that answers the batch's callers. */
  private async send(taken: Append[]): Promise<() => void> {
    const { name, partitions } = this.stream.topic;
    let batch = taken;
    let args: Argument[] | undefined;
    // Only once Redis is reached, and without the calls that have been told by then that they were not sent.
    const compose = (): Argument[] => {
      if (args) return args;
      batch = taken.filter((append) => !append.abandoned);
      for (const append of batch) append.sending();
      const topic = { ...(this.env.topics.peek(name) ?? this.stream.topic), partitions };
      return (args = this.outlet.destination.arguments(batch, ++this.sequence, topic, this.stream));
    };
    try {
      const reply = await this.sendUntilAnswered(taken, () => this.write(taken, compose));
      if (reply.outcome === 'appended') return () => this.answer(batch, outcomesOf(batch, reply, this.stream));
      await this.env.topics.refresh();
      throw configError(
        'topic-moved',
        `The "partitions" or "stream" of topic "${name}" has just been changed, so nothing was stored in it. Publish again; if this lasts, repeat the "streambus topic set" that was interrupted.`,
      );
    } catch (thrown) {
      const error = toBusError(thrown);
      this.outlet.failed(this.keys[0]!);
      return () => batch.forEach((append) => append.settle(error));
    } finally {
      this.obstacle = undefined;
    }
  }

  private write(batch: Append[], args: () => Argument[]): Promise<string> {
    const { connection, destination, durability } = this.outlet;
    if (!durability)
      return connection.use((client) => runScript<string>(client, destination.script, this.keys, args()));
    return durability.write<string>(connection, {
      script: destination.script,
      keys: this.keys,
      args,
      written: () => (this.obstacle = durability.unconfirmed),
      abandoned: () => batch.every((append) => append.abandoned),
    });
  }

  private async sendUntilAnswered(batch: Append[], send: () => Promise<string>): Promise<AppendReply> {
    for (let failures = 1; ; failures++) {
      try {
        return JSON.parse(await send()) as AppendReply;
      } catch (error) {
        if (!isPassing(error)) throw error;
        this.obstacle = toBusError(error);
        this.outlet.failed(this.keys[0]!);
        await sleep(this.env.clock, backoffMs(RESEND_BACKOFF, failures), this.outlet.closed);
        this.queue = this.queue.filter((append) => !append.abandoned);
        if (batch.every((append) => append.abandoned)) throw error;
      }
    }
  }

  private answer(batch: Append[], outcomes: (Receipt[] | StreamBusError)[]): void {
    batch.forEach((append, index) => append.settle(outcomes[index]!));
    if (this.env.probes.length === 0 || this.outlet.destination !== INTO_STREAM) return;
    const receipts = outcomes.filter((outcome) => Array.isArray(outcome)).flat();
    const duplicates = receipts.filter((receipt) => receipt.duplicate).length;
    for (const probe of this.env.probes)
      probe.published?.(this.stream.topic.name, receipts.length - duplicates, duplicates);
  }
}
