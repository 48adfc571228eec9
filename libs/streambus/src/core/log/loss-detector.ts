import { isDeepStrictEqual } from 'node:util';
import type { Activity, Condition } from '../background/activity.js';
import { finishesWithin } from '../time/clock.js';
import type { LogEnv } from '../env.js';
import { wasRemoved } from './extent.js';
import type { Log, StreamRef } from './log.js';
import { Loop } from '../background/loop.js';
import { compareIds, previousId, timeOfId } from './stream-id.js';
import { DEFAULT_TIMING } from '../time/timing.js';
import { waitsForArchive } from '../topic.js';

/** The newest entry of each stream that a reader outside Redis has acted on. */
export interface Positions {
  /** By stream name. */
  read(reader: string): Promise<Map<string, string>>;
  write(reader: string, positions: ReadonlyMap<string, string>): Promise<void>;
}

/** An entry that a reader has acted on, and that Redis no longer has. */
export interface Loss {
  reader: string;
  stream: string;
  id: string;
  /** Set if Postgres, not Redis, has gone back: it may lack the effects of the entries from this ID to `id`. */
  effectsFrom?: string;
  /** Postgres has no trace of the group at all. */
  neverMarked?: boolean;
}

/** Records losses, for operators to see. */
export interface Losses {
  /** An operator has accepted the loss of any entries from before `acceptedMs`. */
  read(owner: string): Promise<{ loss: Loss | undefined; acceptedMs: number }>;
  write(owner: string, loss: Loss | undefined): Promise<void>;
}

export interface WatchedReader {
  /** Such as `group billing`. */
  name: string;
  topics: readonly string[];
  positions: Positions;
  /** The name under which positions are kept (a rebuild changes it), and any positions known to the store itself. */
  current(): Promise<{ reader: string; known?: ReadonlyMap<string, string> }>;
}

/** Of entries that are closer together than this, only the last is noted. */
const SPACING_MS = 100;
const MAX_NOTED = 50;
const LAST_PASS_MS = 1_000;

export function describeLoss({ reader, stream, id, effectsFrom, neverMarked }: Loss): string {
  if (neverMarked)
    return `Postgres has gone backwards to before ${reader} first read ${stream}, or this is another database. It may lack all that the group did up to ${id}, so the group waits.`;
  if (effectsFrom)
    return `Postgres has gone backwards: it may lack what ${reader} did for ${stream} from ${effectsFrom} to ${id}. Those events are trimmed, or older than the ledger's ttl, so the group cannot run them again, and waits.`;
  return `Redis has gone backwards: ${reader} has acted on ${stream}/${id}, which Redis no longer has.`;
}

const LOSS_REMEDY =
  'Bring back a later state of Redis, or run "streambus restore" for an archived topic. To go on without those events, rebuild the projection or run "streambus accept-loss".';

export function remedyOf({ effectsFrom, neverMarked }: Loss): string {
  if (neverMarked)
    return 'Connect the right database, or run "streambus accept-loss". The group then runs again all that the topic still has within the ledger\'s ttl.';
  return effectsFrom
    ? 'Recover Postgres further, or run "streambus accept-loss" to go on without them. The group then runs the later ones again.'
    : LOSS_REMEDY;
}

/** Whether an entry that was once read is gone, though nothing has trimmed or deleted it. */
export async function isLost(log: Log, stream: StreamRef, id: string): Promise<boolean> {
  const { entries, extent } = await log.page(stream, { after: previousId(id), to: id, count: 1, bytes: 1 });
  return entries.length === 0 && !wasRemoved(extent, id);
}

/** Notices when Redis is behind what a store in Postgres has seen, as after an old backup or a lossy failover. */
export class LossDetector implements Activity {
  readonly name: string;
  readonly drainsLast = true;
  private readonly loop: Loop;
  private noted = new Map<string, string[]>();
  private reader: string | undefined;
  private loss: Loss | undefined;

  constructor(
    private readonly watched: WatchedReader,
    private readonly losses: Losses,
    private readonly env: LogEnv,
  ) {
    this.name = `history of ${watched.name}`;
    const pollMs = (env.timing ?? DEFAULT_TIMING).registryPollMs;
    this.loop = new Loop(`Comparing ${watched.name} in Postgres`, () => this.runOnce().then(() => pollMs), env);
  }

  /** The store has committed this entry. */
  note(stream: string, id: string): void {
    const ids = this.noted.get(stream);
    if (!ids) return void this.noted.set(stream, [id]);
    if (compareIds(id, ids.at(-1)!) <= 0) return;
    if (ids.length === MAX_NOTED || timeOfId(id) - timeOfId(ids.at(-1)!) < SPACING_MS) ids.pop();
    ids.push(id);
  }

  /** Checks at boot, before new events can hide a loss. An outage of the store is reported by its own activity. */
  async prepare(): Promise<void> {
    await this.runOnce().catch(() => {});
  }

  start(): void {
    this.loop.start();
  }

  async drain(): Promise<void> {
    // Best effort: if the positions cannot be saved now, the next process runs without them.
    if (this.noted.size > 0)
      await finishesWithin(
        this.env.clock,
        LAST_PASS_MS,
        this.loop.stop().then(() => this.runOnce()),
      ).catch(() => {});
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  condition(): Condition {
    return { notReady: this.loss && `${describeLoss(this.loss)} ${LOSS_REMEDY}` };
  }

  async runOnce(): Promise<void> {
    const { name, topics, positions } = this.watched;
    const { log, logger } = this.env;
    const { reader, known } = await this.watched.current();
    if (reader !== (this.reader ?? reader)) this.noted.clear();
    this.reader = reader;
    const noted = new Map(Array.from(this.noted, ([stream, ids]) => [stream, [...ids]]));
    const [stored, recorded] = [await positions.read(reader), await this.losses.read(name)];
    const moved = new Map<string, string>();
    let loss: Loss | undefined;
    for (const stream of (await Promise.all(topics.map((topic) => log.streams(topic)))).flat()) {
      // Events that the archive has committed are restored to Redis, so they cannot be lost.
      if (waitsForArchive(stream.topic)) continue;
      const earlierLoss =
        recorded.loss?.reader === reader && recorded.loss.stream === stream.name ? recorded.loss.id : undefined;
      const seen = [stored.get(stream.name), known?.get(stream.name), earlierLoss, ...(noted.get(stream.name) ?? [])];
      const ids = [...new Set(seen)].filter((id) => id !== undefined).toSorted(compareIds);
      const id = await this.firstLost(
        stream,
        ids.filter((one) => timeOfId(one) > recorded.acceptedMs),
      );
      if (id) loss ??= { reader, stream: stream.name, id };
      const position = id ?? ids.at(-1);
      if (position !== undefined && position !== stored.get(stream.name)) moved.set(stream.name, position);
    }
    if (loss && !this.loss) logger.error({ ...loss }, `${describeLoss(loss)} ${LOSS_REMEDY}`);
    this.loss = loss;
    if (!isDeepStrictEqual(loss, recorded.loss)) await this.losses.write(name, loss);
    if (moved.size > 0) await positions.write(reader, moved);
    for (const [stream, ids] of noted) {
      const later = this.noted.get(stream)?.filter((id) => !ids.includes(id)) ?? [];
      if (later.length > 0) this.noted.set(stream, later);
      else this.noted.delete(stream);
    }
  }

  private async firstLost(stream: StreamRef, ids: readonly string[]): Promise<string | undefined> {
    for (const id of ids) if (await isLost(this.env.log, stream, id)) return id;
    return undefined;
  }
}
