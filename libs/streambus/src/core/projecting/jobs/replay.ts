import { widened } from '../../log/appends.js';
import { estimateEntries, HistoryTrimmed, isDeletedAfter, isTrimmedAfter } from '../../log/extent.js';
import { earlier, gaps } from '../../log/intervals.js';
import { hasEntries } from '../../log/log.js';
import { invalidRange, isNamed } from '../../log/range.js';
import { compareIds, firstAfter, previousId, ZERO_ID } from '../../log/stream-id.js';
import { type Checkpoint, cover, cursorOf, withCursor } from '../checkpoint.js';
import { Feed, type Stretch } from '../feed.js';
import type { ProjectedStream } from '../stream-event.js';
import type { JobRun } from './job-run.js';
import type { JobRequest } from './job.js';

type ReplayRequest = Extract<JobRequest, { kind: 'replay' }>;
type Bounded = Stretch & { to: string };

/** Applies the events of a range that the active generation does not cover, between its live batches. */
export class Replay {
  private readonly reader: string;
  private readonly dryRun: Set<string> | undefined;
  private counts = { read: 0, applied: 0 };

  constructor(
    private readonly run: JobRun,
    private readonly request: ReplayRequest,
  ) {
    this.reader = `job ${run.job.id}`;
    this.dryRun = request.dryRun ? new Set() : undefined;
  }

  async perform(): Promise<void> {
    const { env, follower } = this.run;
    const { name, reapply, commutative } = env.definition;
    const { force } = this.request;
    if (force && !reapply) {
      throw invalidRange(
        `Projection "${name}" would count events twice under "force". Rebuild it, or declare "reapply: true" if all its writes are overwrites.`,
      );
    }
    const stretches = await this.plan();
    if (!commutative) await this.refuseJump(stretches);
    if (force) {
      const reached = await this.read(stretches);
      // Live events applied meanwhile may since have been overwritten by older ones.
      await follower.whilePaused(async () => this.read(await this.toNewest(reached)));
    } else if (commutative || !(await follower.whilePaused(() => this.fillInOrder(stretches))))
      await this.read(stretches);
  }

  /** What is left of the range in each stream. Fails with `HISTORY_TRIMMED`. */
  private async plan(): Promise<Bounded[]> {
    const { env, follower, job } = this.run;
    const { stream: only } = this.request;
    const all = await env.streams();
    const streams = all.filter((stream) => isNamed(stream, only));
    if (streams.length === 0) {
      const names = all.map((stream) => stream.name).join(', ');
      throw invalidRange(`Projection "${env.definition.name}" does not read "${only}". It reads: ${names}.`);
    }
    const recorded = await follower.withActive(({ checkpoint }) =>
      checkpoint.job?.id === job.id ? checkpoint.job : undefined,
    );
    const positions = new Map(Object.entries(recorded?.positions ?? {}));
    const ends = new Map(Object.entries(job.ends ?? {}));
    this.counts = { read: recorded?.read ?? 0, applied: recorded?.applied ?? 0 };

    const stretches: Bounded[] = [];
    let total = 0;
    for (const stream of streams) {
      const [from, to] = await widened(env.log, stream, [this.request.from, this.request.to]);
      const place = { position: positions.get(stream.name) ?? previousId(from), passed: 0 };
      await env.records.needs.record(stream, this.reader, place.position);
      const extent = await env.log.extent(stream);
      const end = ends.get(stream.name) ?? earlier(to, extent.last);
      ends.set(stream.name, end);
      total += estimateEntries(extent, [from, end]);
      const deleted = isDeletedAfter(extent, place.position, end);
      if (compareIds(place.position, end) < 0 && (deleted || isTrimmedAfter(extent, place))) {
        throw new HistoryTrimmed(stream.name, place.position, extent);
      }
      stretches.push({ stream, place, to: end });
    }
    Object.assign(job, { ends: Object.fromEntries(ends), progress: { ...job.progress, total } });
    this.run.count(this.counts);
    await this.run.save();
    return stretches;
  }

  /** Refuses a replay that starts ahead of live reading: the events in between would be applied after the range. */
  private async refuseJump(stretches: Bounded[]): Promise<void> {
    const { env, follower } = this.run;
    const checkpoint = await follower.withActive((opened) => opened.checkpoint);
    for (const { stream, place, to } of stretches) {
      const { position } = cursorOf(checkpoint, stream.name);
      const empty = compareIds(place.position, to) >= 0;
      if (empty || !(await this.lacksEntries(checkpoint, stream, position, place.position))) continue;
      throw invalidRange(
        `This replay would apply events of "${stream.name}" out of order: projection "${env.definition.name}" has only reached ${position}, and is not commutative. ` +
          'Let it catch up, or begin the range there.',
      );
    }
  }

  /**
   * Refuses to apply an old event after a newer one. A gap with nothing applied after it is filled here, while live
   * reading is paused. Returns whether there was such a gap.
   */
  private async fillInOrder(stretches: Bounded[]): Promise<boolean> {
    const { env, follower } = this.run;
    const checkpoint = await follower.withActive((opened) => opened.checkpoint);
    let behind = false;
    for (const { stream, place, to } of stretches) {
      const { position, newest = ZERO_ID } = cursorOf(checkpoint, stream.name);
      if (await this.lacksEntries(checkpoint, stream, place.position, earlier(to, newest))) {
        throw invalidRange(
          `This replay would apply events of "${stream.name}" out of order, and projection "${env.definition.name}" is not commutative. ` +
            'Use rebuild, or declare "commutative: true" if order does not matter.',
        );
      }
      behind ||= await this.lacksEntries(checkpoint, stream, place.position, earlier(to, position));
    }
    if (!behind || this.dryRun) return false;
    await this.read(stretches);
    return true;
  }

  /** Whether the checkpoint leaves out an entry after `after`, up to `last`. */
  private async lacksEntries(
    checkpoint: Checkpoint,
    stream: ProjectedStream,
    after: string,
    last: string,
  ): Promise<boolean> {
    if (compareIds(after, last) >= 0) return false;
    for (const gap of gaps(cursorOf(checkpoint, stream.name).covered, [firstAfter(after), last])) {
      if (await hasEntries(this.run.env.log, stream, gap)) return true;
    }
    return false;
  }

  private async read(stretches: Bounded[]): Promise<Bounded[]> {
    const { env, follower } = this.run;
    const { run, dryRun } = this;
    const left = stretches.filter(({ place, to }) => compareIds(place.position, to) < 0);
    const feed = new Feed(env.log, left);
    const mode = { leading: false, force: this.request.force, job: run.job.id, dryRun };
    for (let events = await feed.peek(); events.length > 0; events = await feed.peek()) {
      const batch = await run.pace(events);
      const { count, applied } = await follower.withActive((opened) => opened.apply(batch, mode));
      feed.consume(count);
      this.counts = { read: this.counts.read + count, applied: this.counts.applied + applied };
      if (!run.count(this.counts)) continue;
      await run.save();
      const { stream, id } = batch[count - 1]!;
      await env.records.needs.record(stream, this.reader, id);
    }
    if (!dryRun) await this.coverWhole(left);
    return stretches.map((stretch) => ({ ...stretch, place: { position: stretch.to, passed: 0 } }));
  }

  // Also covers the IDs between the last entry and the range's end, so that neighbouring intervals merge.
  private coverWhole(stretches: Bounded[]): Promise<void> {
    return this.run.follower.withActive((opened) => {
      let { checkpoint } = opened;
      for (const { stream, place, to } of stretches) {
        const cursor = cursorOf(checkpoint, stream.name);
        const span = { after: place.position, id: to, passed: cursor.passed };
        checkpoint = withCursor(checkpoint, stream.name, cover(cursor, span, false));
      }
      return opened.save(checkpoint);
    });
  }

  private async toNewest(stretches: Bounded[]): Promise<Bounded[]> {
    const checkpoint = await this.run.follower.withActive((opened) => opened.checkpoint);
    return stretches
      .filter(({ to }) => compareIds(this.request.from, to) <= 0)
      .map((stretch) => ({ ...stretch, to: cursorOf(checkpoint, stretch.stream.name).newest ?? ZERO_ID }));
  }
}
