import DataLoader from 'dataloader';
import { archiveBehind, redisBehind } from '../../core/archiving/archive-access.js';
import type { ArchivedStream } from '../../core/archiving/ports.js';
import { configError, StreamBusError } from '../../core/errors.js';
import type { StreamRef } from '../../core/log/log.js';
import { waitsForArchive } from '../../core/topic.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import type { ArchiveEnv } from './archive-env.js';
import { compare, type Comparison } from './comparison.js';
import { copyIntoArchive } from './into-archive.js';
import { fillStream, hasUnarchived, restoreStream } from './stream-restore.js';
import { closeStream, TakeOver } from './take-over.js';

/** What only an operator may allow. */
export interface Permits {
  /** Drop the entries that Redis has and the archive lacks. */
  discard?: boolean;
  /** Go on without the entries that the archive has lost, or with another archive. */
  acceptLoss?: boolean;
}

export interface Aligned {
  archive: ArchivedStream;
  /** Redis was behind. */
  restored: boolean;
  businessIds: number;
  /** The archive had lost entries, and goes on without them. */
  acceptedLoss: boolean;
  /** A stream that is archived in the background has more to copy. */
  more: boolean;
  /** How many of other programs' entries wait to be committed. */
  inbox: number;
}

/** The latest comparison that has been asked for. */
interface Turn {
  last: Promise<Aligned>;
  hasBegun: boolean;
}

interface Known {
  /** How many events the archive is known to have had. */
  reached: number;
  /** When the last comparison began, by `performance.now()`. */
  comparedAt: number;
}

/** Brings archived streams in Redis and their archives into step. Any number of processes may do so at once. */
export class StreamSync {
  /** The error for calls that wait while a stream is restored or taken over. All three maps are by stream name. */
  readonly busy = new Map<string, StreamBusError>();
  private readonly known = new Map<string, Known>();
  private readonly turns = new Map<string, Turn>();
  private readonly listing = new DataLoader((streams: readonly StreamRef[]) => this.listAll(streams), {
    cache: false,
    batchScheduleFn: (run) => setImmediate(run),
  });

  constructor(private readonly env: ArchiveEnv) {}

  /** What the archive has of a stream. Calls of one moment share a query. */
  stored(stream: StreamRef): Promise<ArchivedStream | undefined> {
    return this.listing.load(stream);
  }

  /** How many events the archive must have, as far as this process knows. Undefined before its first comparison. */
  reached({ name }: StreamRef): number | undefined {
    return this.known.get(name)?.reached;
  }

  heard({ name }: StreamRef, events: number): void {
    const known = this.known.get(name);
    if (known && events > known.reached) known.reached = events;
  }

  /** For an appending script: whether the stream has been compared since a connection was made. */
  checked(stream: Stream, { connectedAt }: Connection): string[] {
    if (!this.env.topics.current(stream).topic.archive) return [];
    return [(this.known.get(stream.name)?.comparedAt ?? 0) > connectedAt ? '1' : '0'];
  }

  /**
   * Resolves once a comparison that began after this call has found the two in step. Fails with `HISTORY_TRIMMED` or
   * `INVALID_CONFIG` if that needs an operator.
   */
  align(stream: StreamRef): Promise<Aligned> {
    const before = this.turns.get(stream.name);
    if (before && !before.hasBegun) return before.last;
    const begin = (): Promise<Aligned> => {
      turn.hasBegun = true;
      return this.alignWith(stream, {});
    };
    const turn: Turn = { hasBegun: false, last: Promise.resolve(before?.last).then(begin, begin) };
    this.turns.set(stream.name, turn);
    return turn.last;
  }

  async alignWith(ref: StreamRef, permits: Permits): Promise<Aligned> {
    const stream = this.env.topics.current(ref);
    const done = { restored: false, businessIds: 0, acceptedLoss: false };
    try {
      for (;;) {
        const [comparedAt, before] = [performance.now(), this.reached(stream)];
        const found = await compare(this.env.redis, stream, () => this.stored(stream), done.acceptedLoss);
        const { outcome, archive, decides, inbox } = found;
        const isBackground = !waitsForArchive(stream.topic) && !decides;
        if ((outcome === 'uncopied' && isBackground) || (outcome === 'agreed' && (isBackground || decides))) {
          // An event count that a commit has reported meanwhile is newer than the comparison's.
          const heard = this.reached(stream) === before ? 0 : this.reached(stream)!;
          this.known.set(stream.name, { reached: Math.max(archive.events, heard), comparedAt });
          const more = outcome === 'uncopied' && !(await copyIntoArchive(this.env, stream, archive.through));
          return { ...done, archive, inbox, more };
        }
        await this.mend(stream, found, permits, done);
      }
    } finally {
      this.busy.delete(stream.name);
    }
  }

  private async mend(
    stream: Stream,
    found: Comparison,
    permits: Permits,
    done: Pick<Aligned, 'restored' | 'businessIds' | 'acceptedLoss'>,
  ) {
    const { env } = this;
    const { archive } = found;
    const restore = async (keepsTail: boolean) => {
      this.busy.set(stream.name, redisBehind(stream));
      const restored = await restoreStream(env, stream, found, { keepsTail });
      if (!restored) return;
      Object.assign(done, restored, { restored: true });
      env.logger.warn(
        { stream: stream.name, through: archive.through },
        'Redis was behind the archive, and has been restored',
      );
    };
    const resolveFork = async () => (permits.discard ? restore(false) : this.fail(stream, forked(stream, found)));

    switch (found.outcome) {
      case 'moved':
        return;
      case 'no-archive':
        return env.archive.ask(({ streams }) => streams.create(stream, found.start!));
      case 'other-archive':
        if (!permits.acceptLoss) throw otherArchive(env.namespace, stream);
        done.acceptedLoss = true;
        return;
      case 'agreed':
      case 'uncopied':
        return this.takeOver(stream, found);
      case 'lagging': {
        const outcome = (await hasUnarchived(env, stream, found)) ? 'diverged' : await fillStream(env, stream, found);
        if (outcome === 'filled') done.restored = true;
        else await (outcome === 'too-far' ? restore(true) : resolveFork());
        return;
      }
      case 'redis-behind':
        // Events that Redis has accepted since it lost data are dropped unasked only on a background topic.
        if (found.through === undefined || archive.copiedAfter === undefined) return restore(true);
        return waitsForArchive(stream.topic) && (await hasUnarchived(env, stream, found))
          ? resolveFork()
          : restore(false);
      case 'archive-behind':
        env.logger.error(
          { stream: stream.name, archive: archive.through, redis: found.through },
          'Postgres has gone backwards. Its missing events are copied from Redis. Schedules and recurring events that were made or cancelled since its backup cannot be recovered from Redis',
        );
        return env.archive.ask(({ streams }) => streams.reopen(stream, archive.through));
      case 'gap':
        if (!permits.acceptLoss) return this.fail(stream, archiveBehind(stream, archive.through, found.trimmedThrough));
        done.acceptedLoss = true;
        return env.archive.ask(({ streams }) =>
          streams.skip(stream, archive.through, { through: found.trimmedThrough, added: found.trimmed }),
        );
      case 'diverged':
        return resolveFork();
    }
  }

  /** One step of the archive's takeover. Redis goes on accepting events until the archive has nearly caught up. */
  private async takeOver(stream: Stream, { archive, decides, through }: Comparison): Promise<void> {
    this.busy.set(stream.name, takingOver(stream));
    if (decides && archive.through === through) return new TakeOver(this.env, stream).run(archive);
    if ((await copyIntoArchive(this.env, stream, archive.through)) && !decides) await closeStream(this.env, stream);
  }

  /** Notes the fault in Redis, where it keeps other processes from committing, and where `status` finds it. */
  private async fail({ meta }: Stream, fault: StreamBusError): Promise<never> {
    await this.env.redis.call('HSET', meta, 'archiveFault', fault.message).catch(() => {});
    throw fault;
  }

  private async listAll(streams: readonly StreamRef[]): Promise<(ArchivedStream | undefined)[]> {
    const all = await this.env.archive.ask((store) => store.streams.list());
    const byName = new Map(all.map((stored) => [`${stored.topic}:${stored.partition}`, stored]));
    return streams.map(({ topic, partition }) => byName.get(`${topic.name}:${partition}`));
  }
}

function takingOver({ name }: Stream): StreamBusError {
  return new StreamBusError(
    'ARCHIVE_UNAVAILABLE',
    `The archive is still copying "${name}" from Redis. Try again in a moment.`,
  );
}

function forked({ name, topic }: Stream, { archive }: Comparison): StreamBusError {
  return new StreamBusError(
    'HISTORY_TRIMMED',
    `Redis and the archive, which ends at ${archive.through}, each have events of "${name}" that the other lacks: Postgres was restored from a backup and has stored new events since. ` +
      `Save the events that Redis has with "streambus export ${topic.name}", run "streambus restore --discard", and publish them again.`,
  );
}

function otherArchive(namespace: string, { name }: Stream): StreamBusError {
  return configError(
    'contradicts-record',
    `Namespace "${namespace}" archives "${name}" in a different database, or this database is a backup from before that archive was created. Connect the right database. To continue with this database and the events that Redis still has, run "streambus accept-loss".`,
  );
}
