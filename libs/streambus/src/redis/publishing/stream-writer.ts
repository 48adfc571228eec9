import { randomBytes } from 'node:crypto';
import { asRepeats } from '../../core/publishing/repeats.js';
import { backoffMs, RESEND_BACKOFF } from '../../core/time/backoff.js';
import { sleep } from '../../core/time/clock.js';
import { hasCode, isOutage, isPassing, type StreamBusError } from '../../core/errors.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import { ArchiveWriter, topicMoved } from '../archiving/archive-writer.js';
import { type ArchiveDemand, type Looked, lookUpCold } from '../archiving/cold-keys.js';
import type { BusEnv } from '../bus-env.js';
import { type Argument, type Connection, runScript } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import { toBusError } from '../connection/redis-error.js';
import { type Append, type AppendReply, outcomesOf, parseReceipt, withEvents, toReceipt } from './append-batch.js';
import { type Destination, INTO_STREAM } from './destination.js';
import type { Durability } from './durability.js';
import { Changed, refusalError } from '../../core/publishing/refusal.js';
import { waitsForArchive } from '../../core/topic.js';

// A batch is one script, which should hold Redis for a few milliseconds. One call is never split.
const BATCH_EVENTS = 250;
const BATCH_CHARACTERS = 1024 * 1024;
/** Batches that wait for a disk sync are this many times larger, since a stream may store only one per sync. */
const SYNCED_BATCH_FACTOR = 10;

type Outcome = Receipt[] | StreamBusError;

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
  private failure: StreamBusError | undefined;
  private waitsFor: (() => StreamBusError | undefined) | undefined;
  private archiveWriter: ArchiveWriter | undefined;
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

  /** Why the current batch has not got through yet, if that is known. */
  get obstacle(): StreamBusError | undefined {
    return this.failure ?? this.waitsFor?.();
  }

  private get isCommitted(): boolean {
    return waitsForArchive(this.env.topics.current(this.stream).topic);
  }

  add(append: Append): void {
    const calls = this.queue.push(append);
    // Write after the current tick, so that concurrent calls share a batch. A full batch goes at once.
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
    const factor = this.isCommitted || this.outlet.durability?.fsync ? SYNCED_BATCH_FACTOR : 1;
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
      let looked = this.expectsCold && !this.isCommitted ? await this.lookUp(calls).catch(() => undefined) : undefined;
      while (!this.isCommitted) {
        const { batch, reply } = await this.sendOnce(calls, looked);
        calls = batch;
        if (reply.outcome === 'appended') {
          this.expectsCold = reply.anyCold === true;
          // Only a refusal can delay the next batch. Otherwise the receipts are parsed while Redis works on that batch.
          if (Object.keys(reply.refusals).length === 0)
            return () => this.answer(batch, outcomesOf(batch, reply, stream));
          return await this.sortOut(batch, outcomesOf(batch, reply, stream));
        }
        for (const append of batch) append.sending(false);
        if (reply.outcome === 'unverified') await this.sendUntilAnswered(batch, () => env.streamSync.align(stream));
        else if (reply.outcome === 'archive-decides') await env.topics.learnArchived(stream.topic.name);
        else if (reply.outcome === 'cold') ({ calls, looked } = await this.warm(batch, reply));
        else throw await topicMoved(env.topics, stream);
      }
      return await this.commit(calls);
    } catch (thrown) {
      const error = toBusError(thrown);
      this.outlet.failed(this.keys[0]!);
      return () => calls.forEach((append) => append.settle(error));
    } finally {
      this.failure = this.waitsFor = undefined;
    }
  }

  /** The next batch goes to the archive while Redis gets this one. */
  private async commit(calls: Append[]): Promise<() => void> {
    const { stream, outlet } = this;
    const writer = (this.archiveWriter ??= new ArchiveWriter(stream, this.env));
    const { batch, outcomes, copied } = await outlet.destination.commit(writer, calls, {
      repeat: (send) => this.sendUntilAnswered(calls, send),
      waitsFor: (obstacle) => (this.waitsFor = obstacle),
    });
    const answers = () =>
      outcomes.map((outcome, place) =>
        Array.isArray(outcome)
          ? outcome.map((placed) => toReceipt(placed, stream))
          : refusalError(outcome, { events: batch[place]!.events, ...batch[place]!.conditions }, stream),
      );
    if (outcomes.some((outcome) => 'firsts' in outcome)) return copied.then(() => this.sortOut(batch, answers()));
    copied.then(
      () => this.answer(batch, answers()),
      (error: unknown) => batch.forEach((append) => append.settle(toBusError(error))),
    );
    return () => {};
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
    // Composed only once Redis is reached, leaving out calls that have already been told that they were not sent.
    const compose = (): Argument[] => {
      if (args) return args;
      batch = calls.filter((append) => !append.abandoned);
      for (const append of batch) append.sending(true);
      const topic = { ...(env.topics.peek(name) ?? stream.topic), partitions };
      const head = { sequence: ++this.sequence, looked };
      return (args = this.outlet.destination.arguments(batch, head, topic, stream));
    };
    const checked = () => compose().concat(env.streamSync.checked(stream, this.outlet.connection));
    const reply = await this.sendUntilAnswered(calls, () =>
      this.write(calls, this.outlet.destination === INTO_STREAM ? checked : compose),
    );
    return { batch, reply: JSON.parse(reply) as AppendReply };
  }

  /** Asks the archive for the versions of cold keys. If that fails, only the calls with those keys fail. */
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
    return { ...(await lookUpCold(this.env.archive, this.stream, [...keys], trimmedThrough)), all: true };
  }

  private write(batch: Append[], args: () => Argument[]): Promise<string> {
    const { connection, destination, durability } = this.outlet;
    if (!durability)
      return connection.use((client) => runScript<string>(client, destination.script, this.keys, args()));
    return durability.write<string>(connection, {
      script: destination.script,
      keys: this.keys,
      args,
      written: () => (this.failure = durability.unconfirmed),
      abandoned: () => batch.every((append) => append.abandoned),
    });
  }

  private async sendUntilAnswered<Reply>(batch: Append[], send: () => Promise<Reply>): Promise<Reply> {
    for (let failures = 1; ; failures++) {
      try {
        return await send();
      } catch (error) {
        if (!isPassing(error)) throw error;
        this.failure = toBusError(error);
        this.outlet.failed(this.keys[0]!);
        await sleep(this.env.clock, backoffMs(RESEND_BACKOFF, failures), this.outlet.closed);
        this.queue = this.queue.filter((append) => !append.abandoned);
        if (batch.every((append) => append.abandoned)) throw error;
      }
    }
  }

  /**
   * A call that has new events may be refused only because it also repeats an event stored under another schema. The
   * store then skips the later calls, so this queues them again, behind that call if its repeats prove equal. Returns
   * the function that answers any callers that are left.
   */
  private async sortOut(batch: readonly Append[], outcomes: Outcome[]): Promise<() => void> {
    const place = outcomes.findIndex((outcome) => outcome instanceof Changed && outcome.firsts?.includes(''));
    if (place < 0) return () => this.answer(batch, outcomes);
    this.answer(batch.slice(0, place), outcomes.slice(0, place));
    const [doubted, ...later] = batch.slice(place) as [Append, ...Append[]];
    for (const append of [doubted, ...later]) append.sending(false);
    const events = await this.checkRepeats(doubted, outcomes[place] as Changed);
    if (!Array.isArray(events)) doubted.settle(events);
    this.queue.unshift(...(Array.isArray(events) ? [withEvents(doubted, events)] : []), ...later);
    return () => {};
  }

  /** Gives the call's events as `asRepeats` does, or else the error that it ends with. Never rejects. */
  private async checkRepeats({ events }: Append, error: Changed): Promise<EncodedEvent[] | StreamBusError> {
    const { stream, env } = this;
    const firsts = error.firsts!.map((first) => {
      return first ? () => env.log.entry(env.topics.current(stream), parseReceipt(first, stream).id) : undefined;
    });
    return asRepeats(events, firsts, env.personal).then(
      (repeats) => repeats ?? error,
      (thrown: unknown) => (isOutage(thrown) || hasCode(thrown, 'KEYS_UNAVAILABLE') ? thrown : error),
    );
  }

  private async settleChanged(append: Append, error: Changed): Promise<void> {
    const checked = await this.checkRepeats(append, error);
    const receipts = () => error.firsts!.map((first) => parseReceipt(`${first} duplicate`, this.stream));
    append.settle(Array.isArray(checked) ? receipts() : checked);
  }

  private answer(batch: readonly Append[], outcomes: Outcome[]): void {
    batch.forEach((append, index) => {
      const outcome = outcomes[index]!;
      if (outcome instanceof Changed && outcome.firsts) void this.settleChanged(append, outcome);
      else append.settle(outcome);
    });
    if (this.env.probes.length === 0 || this.outlet.destination !== INTO_STREAM) return;
    const receipts = outcomes.filter((outcome) => Array.isArray(outcome)).flat();
    const duplicates = receipts.filter((receipt) => receipt.duplicate).length;
    for (const probe of this.env.probes)
      probe.published?.(this.stream.topic.name, receipts.length - duplicates, duplicates);
  }
}
