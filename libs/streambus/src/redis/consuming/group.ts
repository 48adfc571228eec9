import { unlessAway } from '../../core/archiving/archive-access.js';
import type { Activity, Condition } from '../../core/background/activity.js';
import { finishesWithin } from '../../core/time/clock.js';
import { Dispatcher } from '../../core/consuming/dispatcher.js';
import { Flow } from '../../core/consuming/flow/flow.js';
import { type GroupDefinition, type Handler, sharedTypesOf } from '../../core/consuming/group-definition.js';
import { ledgerSweep } from '../../core/consuming/ledger-sweep.js';
import type { TransactionalLedger } from '../../core/consuming/ledger.js';
import { Runner } from '../../core/consuming/runner.js';
import { configError } from '../../core/errors.js';
import { EntryDecoder } from '../../core/events/decode.js';
import type { Loop } from '../../core/background/loop.js';
import type { Place } from '../../core/log/extent.js';
import { LossDetector } from '../../core/log/loss-detector.js';
import { placesNow } from '../../core/log/start.js';
import { tryRestoringGroup } from '../archiving/saved-groups.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';
import { RedisLosses } from '../log/losses.js';
import { redisTime } from '../connection/time.js';
import { Consumer } from './consumer.js';
import { RedisFlowStore } from './flow-store.js';
import { copyLedger, movedTypeFault } from './group-moves.js';
import { checkName, watchForRename } from './group-names.js';
import { type GroupRecord, groupRecord, mergeRecords } from './group-record.js';
import { GroupSetup } from './group-setup.js';
import { GroupStream } from './group-stream.js';
import { LedgerWatch } from './ledger-watch.js';

/** How long aborted handlers get to end, and then Redis to confirm the hand-back. */
const ABORT_GRACE_MS = 1_000;
const LEAVE_MS = 2_500;
const LAST_MARK_MS = 1_000;

/** A consumer group in this process: a consumer for each of its streams, and one dispatcher that they all feed. */
export class Group implements Activity {
  readonly name: string;
  /** Set only if the group's ledger is outside Redis. */
  readonly lossDetector: LossDetector | undefined;
  private readonly dispatcher: Dispatcher;
  private readonly flow: Flow;
  private readonly streams = new Map<
    string,
    { consumer: Consumer; setup: GroupSetup; runner: Runner; stream: Stream }
  >();
  private readonly ledgerWatches: LedgerWatch[] = [];
  private readonly sweep: Loop | undefined;
  /** With `from: 'now'`: where its new streams ended at the boot, however long Postgres then holds the group up. */
  private starts: Map<string, Place> | undefined;
  private bootMs: number | undefined;
  private renameWatch: Loop | undefined;
  /** How many of the streams are being consumed. Undefined before the application has booted, and once it stops. */
  private served: number | undefined;

  constructor(
    private readonly definition: GroupDefinition,
    private readonly env: BusEnv,
    private readonly ledger: TransactionalLedger | undefined,
    /** The stored names of all the application's groups. */
    private readonly siblings: readonly string[] = [],
  ) {
    const { name: group, storedAs, options } = definition;
    const ttlMs = options.ledger ? options.ledger.ttlMs : Infinity;
    this.name = `group ${group}`;
    const store = new RedisFlowStore(env, storedAs, () => Array.from(this.streams.values(), ({ stream }) => stream));
    this.flow = new Flow(definition, store, { ...env, logger: env.logger.child({ group }) }, () => {
      for (const consumer of this.consumers) consumer.ring();
    });
    this.dispatcher = new Dispatcher(options, this.flow, env.clock);
    if (ledger) {
      const reader = `group ${storedAs}`;
      const watched = { name: reader, topics: [...definition.handlers.keys()], positions: ledger.positions };
      this.lossDetector = new LossDetector(
        { ...watched, current: async () => ({ reader }) },
        new RedisLosses(env),
        env,
      );
    }
    if (ledger && ttlMs < Infinity) {
      this.sweep = ledgerSweep(ledger, { namespace: env.namespace, group: storedAs }, ttlMs, {
        logger: env.logger.child({ group }),
        clock: env.clock,
      });
    }
  }

  private get consumers(): Consumer[] {
    return [...this.streams.values()].map(({ consumer }) => consumer);
  }

  async prepare(): Promise<void> {
    const { storedAs: name, handlers, options } = this.definition;
    const { topics, log } = this.env;
    // This runs again after a loss of Redis. The records may then be old ones, which are no reason to stop a pod.
    const isBoot = this.bootMs === undefined;
    if (isBoot) await checkName(this.env, this.definition);

    const recorded = await this.readRecord();
    const moved = isBoot && (await movedTypeFault(this.env, this.definition, recorded));
    if (moved) throw configError('bad-option', moved);
    if (options.from === 'now' && !this.starts) {
      const added = [...handlers.keys()].filter((topic) => !recorded?.topics.includes(topic));
      const streams = (await Promise.all(added.map((topic) => log.streams(topic)))).flat();
      this.starts = new Map(Object.entries(await placesNow(log, streams)));
    }
    for (const [topic, ofTopic] of handlers) {
      for (const stream of topics.streams(await topics.resolve(topic))) {
        if (!this.streams.has(stream.key))
          this.streams.set(stream.key, { ...this.consumerOf(stream, ofTopic), stream });
        const { setup } = this.streams.get(stream.key)!;
        const isNew = await setup.ensure(
          !isBoot || recorded?.topics.includes(topic),
          this.starts?.get(stream.name)?.position,
        );
        if (isNew && !recorded && !this.renameWatch && (await log.extent(stream)).added > 0)
          this.renameWatch = watchForRename(this.env, this.definition, stream, this.siblings);
      }
    }
    // Before the record says that the ledger has moved, so that a copy which is cut short is made again.
    if (this.ledger && recorded?.ledger === 'redis') {
      await this.ledger.prepare();
      for (const reading of this.streams.values()) await copyLedger(this.env, this.definition, reading, this.ledger);
    }
    // Record the group only after creating it: a recorded but missing group counts as lost, and restarts from 0-0.
    this.bootMs ??= Math.max(Math.floor(await redisTime(this.env.redis)), (recorded?.bootMs ?? 0) + 1);
    await this.record();
    if (this.definition.name !== name) await this.saveName();
    // After Redis, so that retention keeps the group's events while its store is down.
    await this.ledger?.prepare();
    // No handler runs until its watch has succeeded once. A watch that fails here reports that from its loop.
    await Promise.allSettled(this.ledgerWatches.map((watch) => watch.runOnce()));
    // A topic that Redis has lost may have come back with other partitions.
    if (this.served !== undefined && this.served < this.streams.size) this.open();
  }

  /** If Redis lacks the group on one of its topics, the archive may know that it has read them, or others. */
  private async readRecord(): Promise<GroupRecord | undefined> {
    const { storedAs, handlers } = this.definition;
    const read = () => this.env.registry.read<GroupRecord>('group', storedAs);
    const inRedis = await read();
    if ([...handlers.keys()].every((topic) => inRedis?.topics.includes(topic))) return inRedis;
    await tryRestoringGroup(this.env, storedAs);
    return read();
  }

  /** Also called after each reconnect, since Redis may have gone back to the record of an earlier boot. */
  private async record(): Promise<void> {
    const { definition, bootMs } = this;
    if (bootMs === undefined) return;
    await this.env.registry.update<GroupRecord>('group', definition.storedAs, (earlier) =>
      mergeRecords(earlier, { ...groupRecord(definition, earlier), bootMs }),
    );
  }

  /** So that a renamed group answers to its new name even if Redis is lost before the next periodic save. */
  private async saveName(): Promise<void> {
    const { groupSync, redis, registry } = this.env;
    const { storedAs } = this.definition;
    const archived = [...this.streams.values()].find(({ stream }) => stream.topic.archive);
    if (!archived) return;
    const record = await registry.read<GroupRecord>('group', storedAs);
    await unlessAway(groupSync.save(new GroupStream(redis, archived.stream, storedAs), record));
  }

  open(): void {
    this.served = this.streams.size;
    this.dispatcher.serve(this.consumers);
    for (const consumer of this.consumers) consumer.start();
    for (const { loop } of this.ledgerWatches) loop.start();
    this.flow.start();
    this.sweep?.start();
    this.renameWatch?.start();
  }

  async drain(drainMs: number): Promise<void> {
    const { consumers, dispatcher } = this;
    const { clock, logger } = this.env;
    this.served = undefined;

    const drained = Promise.all(consumers.map((consumer) => consumer.drain())).then(() => {
      dispatcher.dispatch();
      return dispatcher.idle();
    });
    if (!(await finishesWithin(clock, drainMs, drained))) {
      logger.warn({ group: this.definition.name, drainMs }, 'Handlers have outlasted the drain; aborting them');
      for (const consumer of consumers) consumer.abort();
      await finishesWithin(clock, ABORT_GRACE_MS, dispatcher.idle());
    }
    if (!(await finishesWithin(clock, LEAVE_MS, Promise.all(consumers.map((consumer) => consumer.leave()))))) {
      logger.error(
        { group: this.definition.name },
        'Redis did not confirm the hand-back; other pods take the events over after the lease',
      );
    }
    await finishesWithin(clock, LAST_MARK_MS, Promise.allSettled(this.ledgerWatches.map((watch) => watch.finish())));
  }

  async stop(): Promise<void> {
    await Promise.all([
      this.sweep?.stop(),
      this.renameWatch?.stop(),
      this.flow.stop(),
      ...this.ledgerWatches.map(({ loop }) => loop.stop()),
      ...this.consumers.map((consumer) => consumer.stop()),
    ]);
  }

  condition(): Condition {
    const conditions = this.consumers.map((consumer) => consumer.condition());
    return {
      notReady:
        conditions.find(({ notReady }) => notReady)?.notReady ??
        this.ledgerWatches.find(({ notReady }) => notReady)?.notReady,
      notLive: conditions.find(({ notLive }) => notLive)?.notLive,
    };
  }

  private consumerOf(
    stream: Stream,
    handlers: ReadonlyMap<string, Handler>,
  ): { consumer: Consumer; setup: GroupSetup; runner: Runner } {
    const { env, dispatcher, ledger, flow } = this;
    const { name, storedAs: group, options, onDeadLetter } = this.definition;
    const logger = env.logger.child({ stream: stream.key, group: name });
    const target = new GroupStream(env.redis, stream, group);
    const setup = new GroupSetup(target, handlers, this.definition, env, logger, () => this.record());
    const origin = {
      namespace: env.namespace,
      group,
      topic: stream.topic.name,
      partition: stream.partition,
      stream: stream.name,
      logger,
    };
    const decoder = EntryDecoder.for(
      stream.topic,
      new Map([...handlers].map(([type, { definition }]) => [type, definition])),
    );
    if (decoder.readsPersonal) env.personal.assertReads();
    const ledgerGuard =
      ledger &&
      new LedgerWatch({
        env,
        logger,
        target,
        ledger,
        ttlMs: options.ledger ? options.ledger.ttlMs : Infinity,
        isConfirmedSince: (time) => consumer.isConfirmedSince(time),
      });
    if (ledgerGuard) this.ledgerWatches.push(ledgerGuard);
    const runner = new Runner({
      name,
      personal: env.personal,
      context: env.context,
      lossDetector: this.lossDetector,
      sharedTypes: sharedTypesOf(this.definition),
      origin,
      options,
      handlers,
      decoder,
      ledger,
      ledgerGuard,
      flow,
      mayProceed: () => consumer.mayProceed,
      probes: env.probes,
      clock: env.clock,
    });
    const consumer: Consumer = new Consumer({
      flow,
      onDeadLetter,
      env,
      logger,
      target,
      setup,
      options,
      handlers,
      runner,
      dispatcher,
      busyStreams: () => this.busyStreams(stream),
    });
    return { consumer, setup, runner };
  }

  /**
   * How many busy streams share the prefetch limit. With priorities one topic may get every slot, so only the streams
   * of the same topic count.
   */
  private busyStreams({ topic }: Stream): number {
    const shareAll = this.definition.options.priority === undefined;
    let busy = 0;
    for (const { consumer } of this.streams.values())
      if (consumer.busy && (shareAll || consumer.topic === topic.name)) busy++;
    return busy;
  }
}
