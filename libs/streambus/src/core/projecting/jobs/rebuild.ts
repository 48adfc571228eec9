import { StreamBusError } from '../../errors.js';
import { HistoryTrimmed, isDeletedAfter, lagOf } from '../../log/extent.js';
import { addGeneration, findGeneration, type Generation, readCatalog, switchTo, updateCatalog } from '../catalog.js';
import { cursorOf, isSkipped, passOver, readCheckpoint, withCursor } from '../checkpoint.js';
import { Feed } from '../feed.js';
import { activation, ensureCreated, openGeneration, recordNeeds, remainingStretches, shapeOf } from '../generations.js';
import { Fenced, type OpenGeneration } from '../open-generation.js';
import { needsTableHooks } from '../projection.js';
import { Rounds } from '../rounds.js';
import { ApplyFailure, firstAppend, type StreamEvent } from '../stream-event.js';
import type { JobRun } from './job-run.js';

/** Brings a new generation (or, in a rollback, the previous one) up to date, then switches readers to it. */
export class Rebuild {
  private readonly rounds = new Rounds();

  constructor(private readonly run: JobRun) {}

  /** Where a new generation begins. Undefined in a rollback. */
  private get from(): string | undefined {
    const { request } = this.run.job;
    if (request.kind !== 'rebuild') return undefined;
    return request.from ?? (this.run.env.definition.from === 'oldest' ? 'oldest' : 'start');
  }

  async perform(): Promise<void> {
    const { env, follower, job } = this.run;
    const target = await this.target();
    job.generation = target.number;
    // An earlier attempt may have switched readers, and died before recording that the job was done.
    if (target.role === 'active') {
      const recorded = (await readCheckpoint(env.store, target.number))?.job;
      if (recorded?.id === job.id) this.run.count(recorded);
      return;
    }
    const opened = await openGeneration(env, target.number);
    await this.plan(opened);
    do await this.readRound(opened, true);
    while (!this.rounds.end());

    // Pause the active generation so that the last round ends at or past it, and no reader sees time go back.
    await follower.whilePaused(async () => {
      await this.readRound(opened, false);
      await recordNeeds(env, opened.generation, opened.checkpoint);
      this.run.check();
      await this.run.save();
      await follower.withActive(async (replaced) => {
        await recordNeeds(env, replaced.generation, replaced.checkpoint);
        await updateCatalog(
          env.store,
          (catalog) => {
            const next = catalog.generations.find(
              ({ number, role }) => number === target.number && role === target.role,
            );
            if (!next) throw new Fenced(target.number);
            switchTo(catalog, next, job.id, this.run.host.now());
            catalog.activated = next.version;
          },
          activation(env.definition, target.number),
        );
        follower.reopen();
      });
      follower.resume();
    });
    await follower.withActive(() =>
      env.logger.info({ generation: target.number }, 'Readers now see another generation'),
    );
  }

  private async target(): Promise<Generation> {
    const { env, follower } = this.run;
    const { definition, store } = env;
    const { id, request } = this.run.job;
    const { usedTx } = await follower.withActive((opened) => opened.checkpoint);
    if (request.kind !== 'rebuild') return this.previous();
    if (usedTx && !definition.tables) throw needsTableHooks(definition);
    const generation = await updateCatalog(store, (catalog) => {
      const own = catalog.generations.find(({ job, role }) => job === id && role !== 'dropping');
      return own ?? addGeneration(catalog, { ...shapeOf(definition), role: 'building', job: id });
    });
    await ensureCreated(env, generation.number, this.from!);
    return generation;
  }

  private async previous(): Promise<Generation> {
    const { store, definition } = this.run.env;
    const { name, version } = definition;
    const catalog = await readCatalog(store);
    const active = findGeneration(catalog, version, 'active');
    const target = active?.job === this.run.job.id ? active : findGeneration(catalog, version, 'previous');
    if (target) return target;
    const older = catalog.generations.findLast((other) => other.role === 'active' && other.version < version);
    const remedy = older
      ? `Only the code of version ${older.version} can keep its generation up to date: deploy that again.`
      : 'After a rebuild, the replaced generation is kept only as long as "keepPrevious" says.';
    throw new StreamBusError(
      'NOT_FOUND',
      `Version ${version} of projection "${name}" has no previous generation. ${remedy}`,
    );
  }

  /** Estimates the total. Fails with `HISTORY_TRIMMED` if a new generation would lack a deleted entry. */
  private async plan(opened: OpenGeneration): Promise<void> {
    const { env } = this.run;
    const needsAll = this.from !== undefined && this.from !== 'oldest';
    this.count(opened);
    const lags = await Promise.all(
      (await remainingStretches(env, opened.checkpoint)).map(async ({ stream, place }) => {
        const extent = await env.log.extent(stream);
        if (isDeletedAfter(extent, place.position)) {
          if (needsAll) throw new HistoryTrimmed(stream.name, place.position, extent);
          env.logger.warn({ stream: stream.name, id: extent.deleted }, 'This generation will lack deleted entries');
        }
        return lagOf(extent, place);
      }),
    );
    const { progress } = this.run.job;
    progress.total = lags.reduce((sum, lag) => sum + lag, progress.read);
    await this.run.save();
  }

  private async readRound(opened: OpenGeneration, paced: boolean): Promise<void> {
    const { run } = this;
    const { env } = run;
    const active = run.follower.active!.opened.checkpoint;
    const stretches = (await remainingStretches(env, opened.checkpoint)).map((stretch) => ({
      ...stretch,
      reaches: cursorOf(active, stretch.stream.name).newest,
    }));
    const feed = new Feed(env.log, stretches);
    for (let events = await feed.peek(); events.length > 0; events = await feed.peek()) {
      run.check();
      const count = await this.apply(opened, paced ? await run.pace(events) : events);
      feed.consume(count);
      this.rounds.count(count);
      if (this.count(opened)) await Promise.all([run.save(), recordNeeds(env, opened.generation, opened.checkpoint)]);
    }
  }

  private async apply(opened: OpenGeneration, events: readonly StreamEvent[]): Promise<number> {
    const { id: job } = this.run.job;
    try {
      return (await opened.apply(events, { leading: true, job })).count;
    } catch (error) {
      if (!(error instanceof ApplyFailure)) throw error;
      // An event that an operator skipped is tried again. If it still fails, skip it so that the rebuild can finish.
      const { event } = error;
      const { name } = event.stream;
      const { checkpoint } = this.run.follower.active!.opened;
      if (!isSkipped(cursorOf(checkpoint, name), event.id)) throw error;
      const append = firstAppend(events);
      const next = withCursor(opened.checkpoint, name, append.reduce(passOver, cursorOf(opened.checkpoint, name)));
      const before = next.job?.id === job ? next.job : { id: job, read: 0, applied: 0, positions: {} };
      await opened.save({ ...next, job: { ...before, read: before.read + append.length } });
      this.run.env.logger.warn({ error: error.message }, 'A skipped event still fails, and stays skipped');
      return append.length;
    }
  }

  private count({ checkpoint: { job } }: OpenGeneration): boolean {
    return job?.id === this.run.job.id && this.run.count(job);
  }
}
