import { STALLED_AFTER_MS } from '../background/activity.js';
import { backoffMs } from '../time/backoff.js';
import { HistoryTrimmed } from '../log/extent.js';
import { DEFAULT_TIMING } from '../time/timing.js';
import type { Watch } from '../log/log.js';
import { Loop } from '../background/loop.js';
import { FailureLog } from '../background/failure-log.js';
import type { Generation } from './catalog.js';
import { cursorOf, passOver, withCursor } from './checkpoint.js';
import { Feed } from './feed.js';
import { ensureActive, markCaughtUp, openGeneration, remainingStretches } from './generations.js';
import { hasAppliedLost, refill } from './memory-refill.js';
import { Fenced, type OpenGeneration } from './open-generation.js';
import { firstStretch } from './outline.js';
import type { ProjectionEnv } from './projection-env.js';
import { Rounds } from './rounds.js';
import { describeObstacle, type Obstacle, type Stall } from './stall.js';
import { ApplyFailure, type StreamEvent } from './stream-event.js';

const STALL_BACKOFF = { delayMs: 100, maxDelayMs: 10_000 };
const PAUSED_MS = 20;

interface Round {
  opened: OpenGeneration;
  feed: Feed;
}

/** Keeps the active generation open, applies new events to it once started, and lets jobs write between its commits. */
export class Follower {
  /** The latest that was opened, for reports. */
  active: { generation: Generation; opened: OpenGeneration } | undefined;
  private readonly loop: Loop;
  private readonly watch: Watch;
  private readonly stalls: FailureLog;
  private readonly rounds = new Rounds();
  private mustReopen = true;
  private turn: Promise<unknown> = Promise.resolve();
  private pauses = 0;
  private round: Round | undefined;
  /** The generation whose last round has ended, so that there is nothing to read until the streams grow. */
  private rested: OpenGeneration | undefined;
  private obstacle: Obstacle | undefined;
  private movedAt = Date.now();
  private comparedAt = -Infinity;
  private deletions = '';

  constructor(
    private readonly env: ProjectionEnv,
    private readonly onChange: () => void,
  ) {
    const activity = `Projection "${env.name}"`;
    this.loop = new Loop(activity, (stopping) => this.runOnce(stopping), env);
    this.stalls = new FailureLog(activity, env.logger, env.clock);
    this.watch = env.log.watch();
  }

  get hung(): boolean {
    return this.loop.overdueMs > STALLED_AFTER_MS;
  }

  get stall(): Stall | undefined {
    const { obstacle, movedAt: since } = this;
    const { reason, failures } = this.loop.failureLog;
    if (this.hung) return { message: 'An @Apply or the store has not answered for a minute.', attempts: 1, since };
    if (obstacle) return { ...describeObstacle(obstacle), attempts: this.stalls.failures, since };
    return reason === undefined ? undefined : { message: reason, attempts: failures, since };
  }

  /** Why this process cannot write the projection, if another process might. Bad data would stall every process. */
  get localFault(): string | undefined {
    const { stall } = this;
    return stall && (stall.code === undefined || stall.unreadable === 'newer-schema') ? stall.message : undefined;
  }

  start(): void {
    this.loop.start();
  }

  stop(): Promise<void> {
    const stopped = this.loop.stop();
    this.watch.close();
    return stopped;
  }

  /** Runs `work` on the active generation after all earlier work. Reopens the generation if it may have changed. */
  withActive<Result>(work: (opened: OpenGeneration) => Result | Promise<Result>): Promise<Result> {
    const result = this.turn.then(async () => {
      try {
        if (this.mustReopen) {
          const generation = await ensureActive(this.env);
          this.active = { generation, opened: await openGeneration(this.env, generation.number) };
          this.mustReopen = false;
        }
        return await work(this.active!.opened);
      } catch (error) {
        if (!(error instanceof ApplyFailure)) this.mustReopen = true;
        throw error;
      }
    });
    // The caller gets any failure; the next turn only waits for this one to end.
    this.turn = result.catch(() => {});
    return result;
  }

  /** Runs `work` while live reading stands still. */
  async whilePaused<Result>(work: () => Promise<Result>): Promise<Result> {
    this.pauses++;
    try {
      await this.turn;
      return await work();
    } finally {
      this.pauses--;
    }
  }

  /** Call this when another generation may have become the active one. */
  reopen(): void {
    this.mustReopen = true;
  }

  /** Call this when a job has changed the checkpoint or the generation. */
  resume(): void {
    this.round = this.rested = this.obstacle = undefined;
    this.loop.wake();
  }

  async runOnce(stopping: AbortSignal): Promise<number> {
    if (this.pauses > 0) return PAUSED_MS;
    try {
      await this.step(stopping);
      return 0;
    } catch (error) {
      this.round = this.rested = undefined;
      if (error instanceof Fenced) return this.yieldTo(error);
      if (!(error instanceof ApplyFailure || error instanceof HistoryTrimmed)) throw error;
      this.obstacle = error;
      this.stalls.failed(error);
      this.onChange();
      return backoffMs(STALL_BACKOFF, this.stalls.failures);
    }
  }

  private async step(stopping: AbortSignal): Promise<void> {
    const round = (this.round ??= await this.beginRound(stopping));
    if (!round) return;
    const events = await round.feed.peek();
    if (stopping.aborted) return;
    if (events.length === 0) return this.endRound(round);
    await this.withActive(async (opened) => {
      if (opened !== round.opened || this.round !== round) this.round = undefined;
      if (!this.round || this.pauses > 0) return;
      const count = await this.take(opened, events);
      round.feed.consume(count);
      this.rounds.count(count);
      this.moved();
      this.onChange();
    });
  }

  /** Applies the first events, or skips them if the replaced generation had left them out. Returns how many. */
  private async take(opened: OpenGeneration, offered: readonly StreamEvent[]): Promise<number> {
    const { events, isLeftOut } = firstStretch(this.active!.generation, offered);
    if (!isLeftOut) return (await opened.apply(events, { leading: true })).count;
    let { checkpoint } = opened;
    for (const event of events) {
      const { name } = event.stream;
      const cursor = cursorOf(checkpoint, name);
      const passed = passOver(cursor, event);
      // Leave the IDs between two skipped events uncovered too, or each event would add a range to the checkpoint.
      checkpoint = withCursor(checkpoint, name, event === events[0] ? passed : { ...passed, covered: cursor.covered });
    }
    await opened.save(checkpoint);
    return events.length;
  }

  /** Undefined if the generation has been replaced. */
  private async beginRound(stopping: AbortSignal): Promise<Round | undefined> {
    const { env } = this;
    const opened = await this.withActive((current) => this.compared(current));
    const all = await remainingStretches(env, opened.checkpoint);
    const watched = all.map((stretch) => ({ ...stretch, position: stretch.place.position }));
    const stretches = this.rested === opened ? await this.watch.wait(watched, stopping) : all;
    const feed = new Feed(env.log, stretches);
    if (!env.local) return { opened, feed };
    // The first read fixes the round's end. So a loss before any of its events is found by the check after it.
    await feed.peek();
    if (!(await hasAppliedLost(env, opened.checkpoint, this.isComparisonDue() ? all : stretches)))
      return { opened, feed };
    await this.withActive(async (current) => {
      if (current === opened) await refill(env, this.active!.generation, opened.checkpoint);
      this.reopen();
    });
    return undefined;
  }

  /** Checks now and then that the store has not gone back. A commit would notice, but an idle projection makes none. */
  private async compared(opened: OpenGeneration): Promise<OpenGeneration> {
    const { store, outlines } = this.env;
    if ((store.kind !== 'postgres' && !outlines) || !this.isComparisonDue()) return opened;
    if ((await store.checkpoint(opened.generation)) !== JSON.stringify(opened.checkpoint))
      throw new Fenced(opened.generation);
    return opened;
  }

  /** True once in each period. */
  private isComparisonDue(): boolean {
    const { clock, timing = DEFAULT_TIMING } = this.env;
    if (clock.now() < this.comparedAt + timing.registryPollMs) return false;
    this.comparedAt = clock.now();
    return true;
  }

  private async endRound({ opened, feed }: Round): Promise<void> {
    this.round = undefined;
    this.moved();
    this.logDeletions(feed);
    if (!this.rounds.end()) return;
    const { generation } = this.active!;
    if (!generation.ready && generation.number === opened.generation) {
      await markCaughtUp(this.env, generation);
      this.onChange();
    }
    this.rested = opened;
  }

  private moved(): void {
    this.movedAt = Date.now();
    this.obstacle = undefined;
    this.stalls.succeeded();
  }

  // The heartbeat soon tells which of the two writers has the lease.
  private yieldTo(error: Fenced): number {
    this.env.logger.warn(error.message);
    this.onChange();
    return STALL_BACKOFF.delayMs;
  }

  private logDeletions(feed: Feed): void {
    const deleted = feed.deletions();
    if (deleted.length === 0 || JSON.stringify(deleted) === this.deletions) return;
    this.deletions = JSON.stringify(deleted);
    this.env.logger.error({ deleted }, 'Entries were deleted before the projection had applied them');
  }
}
