import { type ArchiveAccess, archiveBehind, redisBehind } from '../../core/archiving/archive-access.js';
import type { ArchiveExtent } from '../../core/log/extent.js';
import { later } from '../../core/log/intervals.js';
import { compareIds, ZERO_ID } from '../../core/log/stream-id.js';
import type { Topic } from '../../core/topic.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import { switchStreamOn } from './switch-on.js';

/** A publish waits for this, and the calls of other keys behind it. */
const LOOK_UP_MS = 2_000;

/** What an appending script gives instead of appending. See lua/archiving/lib/guard.lua. */
export type ArchiveDemand = { outcome: 'unverified' } | { outcome: 'cold'; keys: string[]; through: string };

export interface Looked {
  through: string;
  versions: Record<string, number>;
  all?: true;
}

export interface Verified {
  server: string;
  archive: ArchiveExtent;
}

/** Gives appends to archived streams what they need to keep versions from forking. */
export class ArchiveGuard {
  /** By stream name: how far this process knows each archive to reach. */
  private readonly reached = new Map<string, string>();

  constructor(
    private readonly redis: Connection,
    private readonly archive: ArchiveAccess,
  ) {}

  /** Undefined for a topic that is not archived. */
  archivedThrough({ name }: Stream, topic: Topic): string | undefined {
    return topic.archive && (this.reached.get(name) ?? ZERO_ID);
  }

  /** Says whether that is less than was known before, as when Redis has been put back to an earlier state. */
  heard({ name }: Stream, through: string): boolean {
    const known = this.reached.get(name) ?? ZERO_ID;
    this.reached.set(name, later(known, through));
    return compareIds(through, known) < 0;
  }

  /** Fails with `REDIS_BEHIND` or `HISTORY_TRIMMED` unless Redis and the archive together have the whole stream. */
  async verify(stream: Stream): Promise<Verified> {
    for (;;) {
      const { server, start, through } = await switchStreamOn(this.redis, stream);
      const verified = { server, archive: await this.archive.ask((store) => store.bind(stream, server, start)) };
      if (await this.record(stream, verified, through)) return verified;
    }
  }

  /** Tells Redis what the archive has, which was `before` when it was asked. False if either has moved meanwhile. */
  async record(stream: Stream, { server, archive }: Verified, before: string): Promise<boolean> {
    const request = JSON.stringify({ server, archive, before });
    const [outcome, trimmedThrough] = await this.redis.script<string[]>(
      'archiving/verify',
      [stream.key, stream.meta],
      [request],
    );
    if (outcome === 'redis-behind') throw redisBehind(stream.name, archive.through);
    if (outcome === 'archive-behind') throw archiveBehind(stream, archive.through, trimmedThrough!);
    if (outcome === 'verified') this.reached.set(stream.name, archive.through);
    return outcome === 'verified';
  }

  /** The last archived versions of those keys that have any. `trimmedThrough` is as far as Redis is known to have trimmed. */
  async lookUp(stream: Stream, keys: readonly string[], trimmedThrough = ZERO_ID): Promise<Looked> {
    const { through, versions } = await this.archive.read(
      stream,
      trimmedThrough,
      (store) => store.versions(stream, keys),
      LOOK_UP_MS,
    );
    return { through, versions: Object.fromEntries(versions) };
  }
}
