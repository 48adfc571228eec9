import { randomBytes } from 'node:crypto';
import { unavailable } from '../../core/archiving/archive-access.js';
import type { Call } from '../../core/archiving/commit-plan.js';
import type { BatchName, NotTaken } from '../../core/archiving/commit.js';
import type { ArchiveStore } from '../../core/archiving/ports.js';
import { configError, type StreamBusError } from '../../core/errors.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';
import { OutageNote } from './outage-note.js';

/** A readiness check of Redis is trusted for this long, since restoring Postgres from a backup takes longer. */
const IN_STEP_MS = 250;
/** Added to the usual timeout for each event in a batch. */
const MS_FOR_AN_EVENT = 0.5;
const UNANSWERED = unavailable('it has not answered in time');

/** A call whose caller may give up. */
export interface Sendable extends Call {
  readonly abandoned?: boolean;
  sending?(sent: boolean): void;
}

/** How a batch's callers wait for it. */
export interface Waiting {
  /** Calls `send` again after each transient failure, for as long as any caller still waits. */
  repeat<Reply>(send: () => Promise<Reply>): Promise<Reply>;
  /** Sets the error for a caller whose time runs out from now on. */
  waitsFor(obstacle: () => StreamBusError | undefined): void;
}

/** For background work, which tries again by itself. */
export const ONE_TRY: Waiting = { repeat: (send) => send(), waitsFor() {} };

/** Sends the batches of one stream to the archive, one at a time. They are numbered, so a resend is stored once. */
export class ArchiveWriter {
  private readonly name = randomBytes(12).toString('base64url');
  private sequence = 0;
  /** Redis's time at a moment of `performance.now()`. */
  private head = { at: -Infinity, now: 0 };
  private outage: OutageNote | undefined;
  /** Redis took the last copy at the first try. */
  lastCopyFitted = false;

  constructor(
    readonly stream: Stream,
    readonly env: BusEnv,
  ) {}

  /** Whether Redis can be assumed to accept the copy of a new commit, so that callers need not wait for the copy. */
  get isInStep(): boolean {
    return this.lastCopyFitted && performance.now() - this.head.at < IN_STEP_MS;
  }

  /**
   * Sends what `compose` makes of the calls until the archive has answered. Unless the batch is `fixed`, calls that have
   * been abandoned by the first send are left out.
   */
  async send<Sent extends Sendable, Request, Reply extends { outcome: string }>(
    calls: readonly Sent[],
    waiting: Waiting,
    how: {
      fixed?: boolean;
      compose(batch: readonly Sent[], name: BatchName): Request;
      send(store: ArchiveStore, request: () => Request): Promise<Reply | NotTaken>;
    },
  ): Promise<{ batch: readonly Sent[]; request: Request; reply: Reply }> {
    const patienceMs =
      this.env.timing.silenceMs + MS_FOR_AN_EVENT * calls.reduce((sum, { events }) => sum + events.length, 0);
    for (let isUnready = false; ; isUnready = true) {
      let sent: { batch: readonly Sent[]; request: Request } | undefined;
      let ended = false;
      // Composed only once Postgres is reached, so that "the event was not sent" is true for a caller that times out.
      const request = () => {
        if (ended) throw UNANSWERED;
        if (sent) return sent.request;
        const batch = how.fixed ? calls : calls.filter(({ abandoned }) => !abandoned);
        for (const call of batch) call.sending?.(true);
        const now = Math.floor(this.head.now + performance.now() - this.head.at);
        return (sent = { batch, request: how.compose(batch, { writer: this.name, sequence: ++this.sequence, now }) })
          .request;
      };
      const reply = await waiting
        .repeat(async () => {
          // A resend only asks for the outcome of the first send, so it needs no check of Redis.
          if (!sent) await this.getReady(waiting, isUnready);
          waiting.waitsFor(() => UNANSWERED);
          return (this.outage ??= new OutageNote(this.env)).watch(
            this.env.archive.ask((store) => how.send(store, request), patienceMs),
          );
        })
        .finally(() => (ended = true));
      if (reply.outcome === 'stale') throw UNANSWERED;
      if (reply.outcome !== 'unready') return { ...sent!, reply: reply as Reply };
      for (const call of sent!.batch) call.sending?.(false);
    }
  }

  /**
   * Checks, before a commit, that Redis can take the copy and that Postgres lacks no events that Redis has. It also reads
   * Redis's time. Each batch needs its own reading: an older one trails by however late its reply was read, and could put
   * an event before one that another stream has already stored.
   */
  private async getReady(waiting: Waiting, isUnready: boolean): Promise<void> {
    const { stream } = this;
    const { redis, streamSync, topics } = this.env;
    const align = () => (
      waiting.waitsFor(() => streamSync.busy.get(stream.name) ?? UNANSWERED),
      streamSync.align(stream)
    );
    for (let aligns = isUnready || streamSync.reached(stream) === undefined; ; aligns = true) {
      waiting.waitsFor(() => undefined);
      const [outcome, now, events] = await redis.script<[string, number, number]>(
        'archiving/head',
        [stream.meta],
        [stream.topic.partitions],
      );
      if (outcome === 'repartitioned') throw await topicMoved(topics, stream);
      this.head = { at: performance.now(), now };
      if (outcome === 'ready' && !aligns) return streamSync.heard(stream, events);
      await align();
      if (outcome === 'ready') return;
    }
  }
}

/** The error for a batch routed by an outdated partition count. Also reloads the topics, for the next batch. */
export async function topicMoved(topics: BusEnv['topics'], { topic: { name } }: Stream): Promise<StreamBusError> {
  await topics.refresh();
  return configError(
    'topic-moved',
    `The "partitions" or "stream" of topic "${name}" has just been changed, so nothing was stored in it. Publish again; if this lasts, repeat the "streambus topic set" that was interrupted.`,
  );
}
