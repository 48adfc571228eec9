import { randomUUID } from 'node:crypto';
import { unlessAway } from '../../core/archiving/archive-access.js';
import type { Activity, Condition } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import { AUDIT_TOPIC } from '../../core/reporting/audit.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { finishesWithin } from '../../core/time/clock.js';
import { type Topic, waitsForArchive } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';
import type { GroupRecord } from '../consuming/group-record.js';
import { archiveAudit } from '../control/audit-stream.js';
import { OutageNote } from './outage-note.js';
import { namespaceKey, type Stream } from '../namespace/keys.js';
import { type GroupsOfStream, StreamKeeper } from './stream-keeper.js';

const LEASE_MS = 2_000;
const MAX_FINISH_MS = 2_000;

/** Every archived stream of the namespace, also one whose topic Redis has lost. */
export async function archivedStreams(env: BusEnv): Promise<Stream[]> {
  await env.topicRecords.align();
  return archivedAmong(env, await env.topics.list());
}

export function archivedAmong({ topics }: BusEnv, among: readonly Topic[]): Stream[] {
  return among.filter(({ archive }) => archive).flatMap((topic) => topics.streams(topic));
}

/** Returns a function that lists a stream's groups, from the registry and the archive. */
export async function listGroups({ registry, archive }: BusEnv): Promise<(stream: Stream) => GroupsOfStream> {
  const saved = await archive.ask(({ groups }) => groups.list());
  const recorded = [...(await registry.list<GroupRecord>('group'))];
  return ({ topic: { name: topic }, partition }) =>
    new Map([
      ...saved.flatMap((group) =>
        group.topic === topic && group.partition === partition ? [[group.name, undefined] as const] : [],
      ),
      ...recorded.filter(([, { topics }]) => topics.includes(topic)),
    ]);
}

/**
 * Keeps all of the namespace's archived streams in step. The process with the lease does the work, and the others only
 * check now and then, for their readiness. The lease avoids duplicate work; safety does not depend on it.
 */
export class Archiver implements Activity {
  readonly name = 'archive';
  readonly drainsLast = true;
  private readonly id = randomUUID();
  private readonly keepers = new Map<string, StreamKeeper>();
  private readonly loop: Loop;
  private lookedAt = -Infinity;
  private savedAt = -Infinity;
  private started = false;
  private readonly outage: OutageNote;

  constructor(private readonly env: BusEnv) {
    this.outage = new OutageNote(env);
    this.loop = new Loop('Keeping the archive', (stopping) => this.runOnce(stopping), env);
  }

  /** Runs before the topics' options are checked against the registry, which may come from an old backup. */
  readonly records: Activity = {
    name: 'archived topics',
    prepare: () => {
      this.outage.clearAtNextSuccess();
      return unlessAway(this.env.topicRecords.align());
    },
  };

  /** Delays the boot until Redis has been restored, and the archive has taken over any newly archived topic. */
  readonly takeOver: Activity = {
    name: 'archived streams',
    prepare: async () => {
      const { topics, streamSync } = this.env;
      const streams = archivedAmong(this.env, topics.used());
      await unlessAway(Promise.all(streams.map((stream) => streamSync.align(stream))));
    },
  };

  start(): void {
    this.started = true;
    this.loop.start();
  }

  /** Runs a last pass, so that nothing stays unsaved if this is the only process. */
  async drain(): Promise<void> {
    const { clock, logger } = this.env;
    if (!this.started || this.loop.failureLog.failures > 0) return;
    await finishesWithin(clock, MAX_FINISH_MS, this.finish(clock.now() + MAX_FINISH_MS / 2)).catch((error: unknown) =>
      logger.warn(
        { error: describeFailure(error).message },
        'The archiver stopped before it had finished; the next process to run does the rest',
      ),
    );
  }

  async stop(): Promise<void> {
    await Promise.all([this.loop, ...Array.from(this.keepers.values(), ({ loop }) => loop)].map((loop) => loop.stop()));
  }

  /** A Postgres outage makes this process unready only if it uses a topic with `archive: true`. */
  condition(): Condition {
    const { topics, streamSync } = this.env;
    const streams = topics
      .used()
      .filter(waitsForArchive)
      .flatMap((topic) => topics.streams(topic));
    const reasons = streams.map(
      ({ name }) =>
        this.loop.failure ?? this.keepers.get(name)?.loop.failureLog.reason ?? streamSync.busy.get(name)?.message,
    );
    return { notReady: reasons.find(Boolean) };
  }

  async runOnce(stopping: AbortSignal): Promise<number> {
    const { clock, timing } = this.env;
    const leads = await this.hold(LEASE_MS);
    if (!leads && clock.now() - this.lookedAt < timing.registryPollMs) return timing.archivePollMs;
    const streams = await this.look();
    this.lookedAt = clock.now();
    const groupsOf = leads && clock.now() - this.savedAt >= timing.groupSaveMs ? await listGroups(this.env) : undefined;
    if (groupsOf) this.savedAt = clock.now();
    for (const stream of streams)
      if (!stopping.aborted && (leads || waitsForArchive(stream.topic)))
        this.keeperOf(stream).ask(stream, groupsOf?.(stream));
    return timing.archivePollMs;
  }

  /** Lists the archived streams. Also records an outage for the diagnosis, and marks the audit topic as archived. */
  private async look(): Promise<Stream[]> {
    const { env } = this;
    await this.outage.watch(env.topicRecords.align());
    const topics = await env.topics.list();
    if (!topics.some(({ name, archive }) => name === AUDIT_TOPIC && !archive)) return archivedAmong(env, topics);
    await archiveAudit(env);
    return archivedAmong(env, await env.topics.list());
  }

  private async finish(deadline: number): Promise<void> {
    await this.stop();
    const [streams, groupsOf] = [await this.look(), await listGroups(this.env)];
    await Promise.all(
      streams.map(async (stream) => {
        while ((await this.keeperOf(stream).runOnce(groupsOf(stream))) && this.env.clock.now() < deadline);
      }),
    );
    await this.hold(0);
  }

  private keeperOf(stream: Stream): StreamKeeper {
    if (!this.keepers.has(stream.name)) this.keepers.set(stream.name, new StreamKeeper(stream, this.env));
    return this.keepers.get(stream.name)!;
  }

  private async hold(leaseMs: number): Promise<boolean> {
    const { redis, namespace } = this.env;
    return (await redis.script('archiving/hold', [namespaceKey(namespace, 'archiver')], [this.id, leaseMs])) === 1;
  }
}
