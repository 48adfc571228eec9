import { hash } from 'node:crypto';
import { holdsBusState } from '../../core/archiving/bus-topics.js';
import type { Activity } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import { newProcessName } from '../../core/background/process-name.js';
import { type BuildRecord, runBy } from '../../core/catalog/build.js';
import { collisionFault, ownerFault, sharingDoubt, sharings } from '../../core/catalog/collisions.js';
import { UNNAMED } from '../../core/catalog/contents.js';
import { isSameType, shapeOfType, type TypeShape } from '../../core/catalog/type-shape.js';
import { byEveryName, definitionsOfTopic } from '../../core/events/event-type.js';
import { finishesWithin } from '../../core/time/clock.js';
import type { BusEnv } from '../bus-env.js';
import type { RecordKind } from '../namespace/registry.js';
import { CatalogStore, type Change, field, type ReadContents } from './catalog-store.js';

const LEASE_MS = 30_000;
const POLLS_A_BEAT = 5;
const LEAVE_MS = 250;

/** Keeps this process's service in the catalog: what it reads and owns, what it has published, and that it runs. */
export class Service implements Activity {
  readonly name = 'catalog';
  readonly mainLoop: Loop;
  private readonly store: CatalogStore;
  private readonly process = newProcessName();
  private described: { build: BuildRecord; digest: string } | undefined;
  private hasJoined = false;
  private hasNews = false;
  /** The catalog's revision when this process last recorded its own entries. */
  private revision: string | undefined;
  private alignedAt: string | undefined;
  /** The catalog's epoch when this process last recorded the ownership of its readers. */
  private epoch: string | undefined;

  constructor(
    private readonly env: BusEnv,
    private readonly service: string,
    /** Called once the application's readers are known. */
    private readonly describe: () => BuildRecord,
    /** Called if a reader that this process runs turns out to be another service's. */
    private readonly stopWork: (fault: string) => void,
  ) {
    this.store = new CatalogStore(env);
    this.mainLoop = new Loop('Keeping the catalog', () => this.runOnce(), env);
    env.published.onNew = () => {
      this.hasNews = true;
      this.mainLoop.wakeNextTurn();
    };
  }

  private get own(): { build: BuildRecord; digest: string } {
    if (this.described) return this.described;
    const build = this.describe();
    return (this.described = { build, digest: hash('sha1', JSON.stringify(build)).slice(0, 12) });
  }

  private get lease(): Change {
    return { process: field.process(this.service, this.own.digest, this.process), leaseMs: LEASE_MS };
  }

  async prepare(): Promise<void> {
    const { service, own, env } = this;
    // While the archive is down, use the catalog in Redis. The loop tries again.
    if (env.archive.given) await this.store.align().catch(() => {});
    const isBoot = !this.hasJoined;
    let contents: ReadContents;
    do {
      contents = await this.store.read();
      const fault =
        isBoot && (ownerFault(service, own.build, contents) ?? collisionFault(service, own.build, contents));
      if (fault) throw fault;
    } while (!(await this.record(contents, isBoot ? await this.outdated(contents) : undefined)));
    for (const { message, remedy } of isBoot ? sharings(service, own.build, contents).map(sharingDoubt) : [])
      env.logger.warn({ remedy }, message);
  }

  async runOnce(): Promise<number> {
    const { store, env } = this;
    this.hasJoined = true;
    if (this.hasNews || (await store.change(this.lease)) !== this.revision)
      while (!(await this.record(await store.read())));
    if (env.archive.given && this.alignedAt !== this.revision) {
      await store.align();
      this.alignedAt = this.revision;
    }
    return Math.min(LEASE_MS / 3, POLLS_A_BEAT * env.timing.registryPollMs);
  }

  /** Call it once publishing has ended. Without it the process counts as running until its lease ends. */
  async leave(): Promise<void> {
    const hasNews = this.hasNews || this.revision === undefined;
    if (!this.hasJoined || !this.env.redis.connected) return;
    const leave = async () => {
      if (hasNews) await this.record(await this.store.read());
      await this.store.change({ ...this.lease, leaseMs: 0 });
    };
    await finishesWithin(this.env.clock, LEAVE_MS, leave()).catch(() => {});
  }

  /** Adds this process's missing entries, and at boot removes the `outdated` fields. False if another process won. */
  private async record(contents: ReadContents, outdated?: string[]): Promise<boolean> {
    const { service, own } = this;
    const [set, expected, remove] = [{} as Record<string, string>, {} as Record<string, string>, [...(outdated ?? [])]];
    if (!contents.builds.some((build) => build.service === service && build.digest === own.digest))
      set[field.build(service, own.digest)] = JSON.stringify({ ...own.build, at: Date.now() });
    // After Redis has lost the catalog, another service may claim a reader first. Its former owner takes it back.
    const hadThemBefore = this.epoch !== undefined && this.epoch !== contents.epoch;
    const fault = hadThemBefore ? undefined : ownerFault(service, own.build, contents);
    if (fault) return this.giveUp(fault.message);
    for (const { record } of service === UNNAMED ? [] : runBy(own.build)) {
      const owner = contents.owners.get(record) ?? '';
      if (owner !== service) [set[field.owner(record)], expected[field.owner(record)]] = [service, owner];
    }

    this.hasNews = false;
    const recorded = contents.published.filter((one) => one.service === service).map(({ shape }) => shape);
    const lacking = this.env.published
      .list()
      .filter(
        ({ topic, type }) =>
          !holdsBusState(topic) && !recorded.some((shape) => isSameType(shape, { topic, names: [type] })),
      );
    for (const { topic, type } of lacking) {
      const shape = loadedShape(topic, [type]) ?? {
        topic,
        type,
        names: [type],
        storeAs: type,
        schema: 1,
        readsFrom: 1,
      };
      set[field.published(service, shape)] = JSON.stringify(shape);
    }
    for (const old of outdated ? recorded : []) {
      const shape = loadedShape(old.topic, old.names) ?? old;
      set[field.published(service, shape)] = JSON.stringify(shape);
      if (shape.type !== old.type) remove.push(field.published(service, old));
    }

    const gone = contents.stopped.filter((process) => process.service === service).map((process) => process.field);
    this.revision = undefined;
    this.revision = await this.store.change({ ...this.lease, set, expected, remove, gone });
    this.hasJoined ||= this.revision !== undefined;
    this.epoch = this.revision?.split(' ')[0] ?? this.epoch;
    return this.revision !== undefined;
  }

  private giveUp(fault: string): true {
    this.env.logger.error(
      { error: fault },
      'This process stops its readers, since one of its groups, sagas or projections belongs to another service',
    );
    this.stopWork(fault);
    return true;
  }

  /**
   * The fields to remove at boot. An earlier build stays while it runs, or while it has a reader that still exists and
   * that the current build does not run.
   */
  private async outdated({ builds }: ReadContents): Promise<string[]> {
    const { service, own, env } = this;
    const replaced = new Set(runBy(own.build).map(({ record }) => record));
    const remove = [field.retired(service)];
    for (const build of builds) {
      if (build.service !== service || build.digest === own.digest || build.processes.length > 0) continue;
      const left = runBy(build).filter(({ record }) => !replaced.has(record));
      const records = left.map(({ record }) =>
        env.registry.read(...(record.split(/:(.*)/, 2) as [RecordKind, string])),
      );
      if (!(await Promise.all(records)).some(Boolean)) remove.push(field.build(service, build.digest));
    }
    return remove;
  }
}

function loadedShape(topic: string, names: readonly string[]): TypeShape | undefined {
  const loaded = byEveryName(definitionsOfTopic(topic).values());
  const definition = names.map((name) => loaded.get(name)).find(Boolean);
  return definition && shapeOfType(definition, 'output');
}
