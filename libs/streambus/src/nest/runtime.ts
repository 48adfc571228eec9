import type { Activity } from '../core/background/activity.js';
import { type Build, type BuildRecord, recordOfBuild } from '../core/catalog/build.js';
import { UNNAMED } from '../core/catalog/contents.js';
import { Service } from '../redis/catalog/service.js';
import { configError } from '../core/errors.js';
import type { EventSink, Outbox } from '../core/publishing/ports.js';
import type { Resolve } from '../core/store-source.js';
import { Supervisor } from '../core/background/supervisor.js';
import { Archiver } from '../redis/archiving/archiver.js';
import { firstSaves } from '../redis/archiving/first-saves.js';
import { type BusEnv, createBusEnv, storesOf } from '../redis/bus-env.js';
import { RedisSink } from '../redis/publishing/redis-sink.js';
import { RegistryWatch } from '../redis/namespace/registry-watch.js';
import { RecurringEvents } from '../redis/scheduling/recurring-events.js';
import { RedisSchedules } from '../redis/scheduling/redis-schedules.js';
import { INTO_SCHEDULE } from '../redis/scheduling/schedule-destination.js';
import { Scheduler } from '../redis/scheduling/scheduler.js';
import { Sweeper } from '../redis/retention/sweeper.js';
import { Trimmer } from '../redis/retention/trimmer.js';
import { Sampler } from '../ops/dashboard/sampler.js';
import { ServerCheck } from '../redis/control/server-check.js';
import type { Settings } from './module-options.js';
import { FormatGuard } from '../redis/migrating/format-guard.js';

/**
 * One application's bus, from boot to shutdown. Providers add their activities to the supervisor in `onModuleInit`, and
 * none starts before every module is initialised.
 */
export class Runtime {
  readonly env: BusEnv;
  readonly supervisor: Supervisor;
  readonly sink: RedisSink;
  readonly scheduleSink: RedisSink;
  readonly schedules: RedisSchedules;
  readonly recurring: RecurringEvents;
  /** Whether it runs a group or a projection. */
  consumesAny = false;
  /** Filled in before the boot by the providers that discover readers, whether this process runs those or not. */
  readonly build: Build = { groups: [], projections: [], aggregates: [] };
  readonly service: Service;
  private readonly format: FormatGuard | undefined;
  private readonly closing = new AbortController();
  /** Aborts once the bus has closed, as after a failed boot too. */
  readonly closed: AbortSignal = this.closing.signal;
  private readonly consumerNames = new Set<string>();

  constructor(
    readonly settings: Settings,
    resolve: Resolve,
  ) {
    const { archive, personalData } = settings;
    // `streambus check` runs before the deploy, while the keys are still in Redis.
    if (archive && personalData !== 'omit' && personalData?.keys === 'redis' && !settings.inspects) {
      throw configError(
        'bad-option',
        `StreamBusModule: with an "archive", events outlast Redis, and keys of personal data in Redis would not. Set "personalData.keys" to postgresKeyStore(pool). If Redis has keys, first stop the pods and run "streambus keys move --keys URL".`,
      );
    }
    this.env = createBusEnv({ ...settings, ...storesOf(settings, resolve), isApplication: true });
    this.format = this.env.connections.guard = settings.inspects ? undefined : new FormatGuard(this.env);
    const publishing = { timeoutMs: settings.publishTimeout, durability: settings.durability };
    this.sink = new RedisSink(this.env, publishing);
    this.scheduleSink = new RedisSink(this.env, publishing, INTO_SCHEDULE);
    this.schedules = new RedisSchedules(this.env, this.scheduleSink, settings.publishTimeout);
    this.recurring = new RecurringEvents(this.env, this.sink, settings.publishTimeout);
    this.supervisor = new Supervisor(this.env);
    this.supervisor.add(new ServerCheck(this.env, settings.durability), { first: true });
    const archiver = archive && new Archiver(this.env);
    if (archiver) this.supervisor.add(archiver.records, { first: true });
    this.supervisor.add(new RegistryWatch(this.env, this.format, () => this.supervisor.prepareAgain()), {
      first: true,
    });
    // Before any reader is prepared, so that a build which is refused leaves no trace in another service's group.
    this.service = new Service(
      this.env,
      settings.service ?? UNNAMED,
      () => this.recordOf(this.build),
      (fault) => this.supervisor.halt(fault, settings.shutdown.drain),
    );
    this.supervisor.add(this.service, { first: true });
    if (archiver) this.supervisor.add(archiver.takeOver, { first: true });
    if (this.env.personal.given)
      this.supervisor.add({ name: 'key store', prepare: () => this.env.personal.keys.prepare() });
    this.supervisor.add({ name: 'event types', prepare: () => this.env.types.record() });
    if (archiver) this.supervisor.add(archiver);
    if (archiver) this.supervisor.add(firstSaves(this.env), { last: true });
    for (const sink of [this.sink, this.scheduleSink]) this.supervisor.add(sink.watch);
  }

  /** Adds the namespace's background work, which all long-running processes share, whatever they consume. */
  addSharedWork(): void {
    const { env, supervisor, recurring } = this;
    for (const activity of [
      new Trimmer(env),
      new Sweeper(env),
      new Sampler(env),
      new Scheduler(env, this.sink),
      recurring,
    ])
      supervisor.add(activity);
  }

  /** The activities that publish an outbox's rows. */
  relaysOf(outbox: Outbox | undefined): Activity[] {
    const { env, schedules } = this;
    const append: EventSink['append'] = async (events) => this.sink.append(await env.types.withAliases(events));
    return outbox?.relays({ ...env, sink: { append }, schedules }) ?? [];
  }

  /** Whether `consume` lets this process run a group or projection. Call it for each one, to record its name. */
  consumes(name: string): boolean {
    this.consumerNames.add(name);
    this.consumesAny ||= this.runs(name);
    return this.runs(name);
  }

  /** What the catalog keeps of a build with these settings. */
  recordOf(build: Build): BuildRecord {
    const { personalData } = this.settings;
    return recordOfBuild(build, typeof personalData === 'object' ? 'keys' : (personalData ?? 'none'), (name) =>
      this.runs(name),
    );
  }

  async boot(): Promise<void> {
    try {
      this.checkConsumeOption();
      await this.supervisor.boot();
    } catch (error) {
      // Nest calls no shutdown hook after a failed boot, and an open socket would keep the process alive.
      await this.close();
      throw error;
    }
  }

  /** Stops all background work. It comes before any of the application's providers is destroyed. */
  drain(): Promise<void> {
    return this.supervisor.drain(this.settings.shutdown.drain);
  }

  /** Publishing ends last, so handlers and other providers' hooks can publish throughout the shutdown. */
  async close(): Promise<void> {
    await this.drain();
    await Promise.all([this.sink.close(), this.scheduleSink.close()]);
    await this.service.leave();
    await this.format?.leave();
    this.env.close();
    await this.supervisor.stopped();
    this.closing.abort();
  }

  private runs(name: string): boolean {
    const { consume } = this.settings;
    return Array.isArray(consume) ? consume.includes(name) : consume;
  }

  private checkConsumeOption(): void {
    const { consume } = this.settings;
    const unknown = Array.isArray(consume) ? consume.find((name) => !this.consumerNames.has(name)) : undefined;
    if (unknown === undefined) return;
    const known = [...this.consumerNames].join(', ') || 'none';
    throw configError(
      'bad-option',
      `StreamBusModule: option "consume" names "${unknown}", which is no group or projection of this application. It has: ${known}.`,
    );
  }
}
