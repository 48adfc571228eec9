import type { Logger } from 'pino';
import type { GroupDefinition, Handler } from '../../core/consuming/group-definition.js';
import { configError } from '../../core/errors.js';
import type { Log, StreamRef } from '../../core/log/log.js';
import { startFault } from '../../core/log/start.js';
import { previousId } from '../../core/log/stream-id.js';
import { sagaTopic } from '../../core/sagas/history.js';
import type { GroupStream } from './group-stream.js';
import { redisBehind } from '../../core/archiving/archive-access.js';
import type { BusEnv } from '../bus-env.js';
import { groupRecord } from './group-record.js';

interface SetupReply {
  outcome: 'present' | 'created' | 'recreated' | 'needs-from' | 'trimmed' | 'not-restored';
  types: Record<string, string>;
}

/** Creates a group on one stream, and again whenever Redis has lost it. */
export class GroupSetup {
  /** The archive's revision of the group when it was last set up. */
  revision: string | undefined;

  /** The group's types when last read. If Redis is flushed they are restored, including other processes' types. */
  private listed: Record<string, string> | undefined;

  /** The `connectedAt` of the connection on which the group was last set up. */
  private link = Infinity;

  constructor(
    private readonly target: GroupStream,
    private readonly handlers: ReadonlyMap<string, Handler>,
    private readonly definition: GroupDefinition,
    private readonly env: BusEnv,
    private readonly logger: Logger,
    private readonly recordGroup: () => Promise<void>,
  ) {}

  /** Whether to set up again: a new connection may reach a Redis that has lost data, which the archive can detect. */
  get isInDoubt(): boolean {
    const { redis, topics } = this.env;
    return (
      (!redis.connected || redis.connectedAt !== this.link) && Boolean(topics.current(this.target.stream).topic.archive)
    );
  }

  doubt(): void {
    this.link = Infinity;
  }

  /**
   * `recorded` says that the registry knows the group on this topic, and `now` is the position that `from: 'now'` means.
   * Says whether the group is new to the stream.
   */
  async ensure(recorded = false, now?: string): Promise<boolean> {
    const { target, env } = this;
    const { from, ledger } = this.definition.options;
    const { topic } = env.topics.current(target.stream);
    const link = env.redis.connectedAt;
    const inArchive = topic.archive ? await env.groupSync.beforeJoining(target) : undefined;
    const saved = inArchive?.isSaved ?? false;
    const hasOwnIds = [...this.handlers.values()].some(({ businessIdOf }) => businessIdOf);
    const own = Object.fromEntries(
      [...this.handlers.values()].flatMap((handler) =>
        handler.definition.names.map((name) => [name, flagsOf(handler)]),
      ),
    );
    const request = {
      existed: recorded || this.listed !== undefined,
      from: now ?? (from === undefined ? undefined : positionOf(from)),
    };
    const trimmed = request.existed || saved ? undefined : await trimmedFault(env.log, target.stream, this.definition);
    const reply = await target.json<SetupReply>('consuming/create-group', {
      ...request,
      trimmed: trimmed !== undefined,
      types: own,
      archived: Boolean(topic.archive),
      saved,
      savesLedger: ledger && !ledger.store && (hasOwnIds || ledger.ttlMs > topic.dedupMs),
      saga: this.definition.saga,
      formerTypes: this.listed,
    });
    if (reply.outcome === 'not-restored') throw redisBehind(target.stream);
    if (reply.outcome === 'trimmed') throw configError('bad-option', trimmed!);
    if (reply.outcome === 'needs-from') {
      throw configError(
        'bad-option',
        `Group "${target.group}" is new to topic "${target.stream.topic.name}", which has events over a day old. ` +
          `Say in @ConsumerGroup whether it should handle them (from: 'start') or not (from: 'now').`,
      );
    }
    if (reply.outcome === 'recreated')
      this.logger.error('The group was missing from Redis, and has been created again without skipping events');
    if (this.listed) await this.recordGroup();
    this.listed = reply.types;
    // Save the group before it runs anything, or a loss of Redis would make it start over as a new group.
    if (topic.archive && !saved) await env.groupSync.save(target, groupRecord(this.definition, undefined));
    this.link = link;
    this.revision = inArchive?.revision;
    return reply.outcome === 'created';
  }
}

/** `k` says that an entry without a key field may have a key in its payload. */
function flagsOf({ definition }: Handler): string {
  return definition.keyOf ? 'k' : '';
}

function positionOf(from: string): string {
  if (from === 'now') return '$';
  return from === 'start' || from === 'oldest' ? '0-0' : previousId(from);
}

/** Why the group cannot be created, if the events at its starting position have been trimmed. */
export async function trimmedFault(log: Log, stream: StreamRef, group: GroupDefinition): Promise<string | undefined> {
  if (group.saga && stream.topic.name === sagaTopic(group.storedAs)) return undefined;
  return startFault(log, stream, group.options.from ?? 'start', `${group.saga ? 'Saga' : 'Group'} "${group.name}"`);
}
