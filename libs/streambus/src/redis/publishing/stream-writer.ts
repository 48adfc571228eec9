import { randomBytes } from 'node:crypto';
import { type Backoff, backoffMs } from '../../core/time/backoff.js';
import { sleep } from '../../core/time/clock.js';
import { configError, isPassing, type StreamBusError } from '../../core/errors.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import type { ArchiveDemand, Looked } from '../archiving/guard.js';
import type { BusEnv } from '../bus-env.js';
import { type Argument, type Connection, runScript } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import { toBusError } from '../connection/redis-error.js';
import { type Append, type AppendReply, outcomesOf } from './append-batch.js';
import { type Destination, INTO_STREAM } from './destination.js';
import type { Durability } from './durability.js';

// A batch is one script, which should hold Redis for a few milliseconds. One call is never split.
const BATCH_EVENTS = 250;
const BATCH_CHARACTERS = 1024 * 1024;
/** A stream may get only one batch through for each sync of the disk, so those are this many times larger. */
const SYNCED_BATCH_FACTOR = 10;

export const RESEND_BACKOFF: Backoff = { delayMs: 20, maxDelayMs: 500 };

/** What all the writers of one sink share. */
export interface SinkShared {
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
  private expectsCold = false;

  constructor(
    private readonly stream: Stream,
    private readonly outlet: SinkShared,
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
    const factor = this.outlet.durability?.fsync ? SYNCED_BATCH_FACTOR : 1;
    let [taken, events, characters] = [0, 0, 0];
    for (const append of this.queue) {
      if (
        events > 0 &&
        (events + append.events.length > factor * BATCH_EVENTS || characters >= factor * BATCH_CHARACTERS)
      )
        break;
      taken++;
      if (append.abandoned) continue;
      events += append.events.length;
      for (const { data, meta } of append.events) characters += data.length + meta.length;
    }
    return this.queue.splice(0, taken).filter((append) => !append.abandoned);
  }

  /** Never rejects. Resolves to the function that answers the batch's callers. */
  private async send(taken: Append[]): Promise<() => void> {
    const { stream, env } = this;
    let calls = taken;
    try {
      // After a batch with cold keys the next is likely to have some, and looking first saves sending it twice.
      let looked = this.expectsCold ? await this.lookUp(calls).catch(() => undefined) : undefined;
      for (;;) {
        const { batch, reply } = await this.sendOnce(calls, looked);
        calls = batch;
        if (reply.outcome === 'appended') {
          this.expectsCold = reply.anyCold === true;
          return () => this.answer(batch, outcomesOf(batch, reply, stream));
        }
        for (const append of batch) append.sending(false);
        if (reply.outcome === 'unverified') await env.guard.verify(stream);
        else if (reply.outcome === 'cold') ({ calls, looked } = await this.warm(batch, reply));
        else throw await this.moved();
      }
    } catch (thrown) {
      const error = toBusError(thrown);
      this.outlet.failed(this.keys[0]!);
      return () => calls.forEach((append) => append.settle(error));
    } finally {
      this.obstacle = undefined;
    }
  }

  /** Sends the calls under one number, again and again until Redis has answered. */
  private async sendOnce(
    calls: Append[],
    looked: Looked | undefined,
  ): Promise<{ batch: Append[]; reply: AppendReply }> {
    const { stream, env } = this;
    const { name, partitions } = stream.topic;
    let batch = calls;
    let args: Argument[] | undefined;
    // Only once Redis is reached, and without the calls that have been told by then that they were not sent.
    const compose = (): Argument[] => {
      if (args) return args;
      batch = calls.filter((append) => !append.abandoned);
      for (const append of batch) append.sending(true);
      const topic = { ...(env.topics.peek(name) ?? stream.topic), partitions };
      const head = { sequence: ++this.sequence, archivedThrough: env.guard.archivedThrough(stream, topic), looked };
      return (args = this.outlet.destination.arguments(batch, head, topic, stream));
    };
    const reply = await this.sendUntilAnswered(calls, () => this.write(calls, compose));
    return { batch, reply };
  }

  /** Asks the archive for the versions of cold keys. If it cannot tell, their calls fail and the others go on. */
  private async warm(batch: Append[], { keys, through }: Extract<ArchiveDemand, { outcome: 'cold' }>) {
    try {
      return { calls: batch, looked: await this.lookUp(batch, through) };
    } catch (error) {
      const cold = new Set<string | undefined>(keys);
      const needing = new Set(batch.filter(({ events }) => events.some(({ key }) => cold.has(key))));
      for (const append of needing) append.settle(toBusError(error));
      return { calls: batch.filter((append) => !needing.has(append)), looked: undefined };
    }
  }

  private async lookUp(batch: readonly Append[], trimmedThrough?: string): Promise<Looked> {
    const keys = new Set<string>();
    for (const { events } of batch) for (const { key } of events) if (key !== undefined) keys.add(key);
    return { ...(await this.env.guard.lookUp(this.stream, [...keys], trimmedThrough)), all: true };
  }

  private async moved(): Promise<StreamBusError> {
    const { name } = this.stream.topic;
    await this.env.topics.refresh();
    return configError(
      'topic-moved',
      `The "partitions" or "stream" of topic "${name}" has just been changed, so nothing was stored in it. Publish again; if this lasts, repeat the "streambus topic set" that was interrupted.`,
    );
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
