import type { ArchiveEntry } from '../../core/archiving/ports.js';
import { readEnvelope } from '../../core/events/envelope.js';
import { occurredAtOf } from '../../core/events/time.js';
import { wholePage } from '../../core/log/appends.js';
import type { LogEntry, PageSize } from '../../core/log/log.js';
import { compareIds, MAX_ID, previousId } from '../../core/log/stream-id.js';
import { readUnindexed } from '../event-store/unindexed.js';
import type { Stream } from '../namespace/keys.js';
import { type ArchiveEnv, BULK_PATIENCE_MS } from './archive-env.js';

const BATCH: PageSize = { count: 2_500, bytes: 4 * 1024 * 1024 };
/** Redis learns how far the archive has come, and may trim, only after this many batches. */
const BATCHES_IN_A_ROUND = 10;

/**
 * Copies the next entries from Redis to the archive, whose last ID is `after`. Returns true if none are left. The
 * archive accepts a batch only directly after its last entry, so several processes may try at once.
 */
export async function copyIntoArchive(env: ArchiveEnv, stream: Stream, after: string): Promise<boolean> {
  let reading = read(env, stream, after);
  for (let batch = 1; ; batch++) {
    const [from, { entries, ended }] = [after, await reading];
    if (entries.length === 0) return true;
    const isLast = ended || batch === BATCHES_IN_A_ROUND;
    // Redis reads on while Postgres writes.
    if (!isLast) (reading = read(env, stream, (after = entries.at(-1)!.id))).catch(() => {});
    if (!(await env.archive.ask(({ streams }) => streams.copy(stream, from, entries), BULK_PATIENCE_MS))) return false;
    if (isLast) return ended;
  }
}

async function read(env: ArchiveEnv, stream: Stream, after: string) {
  const { entries, ended } = await wholePage((query) => env.recent.page(stream, query), {
    after,
    to: MAX_ID,
    ...BATCH,
  });
  return { entries: entries.length > 0 ? await describe(env, stream, entries) : [], ended };
}

async function describe({ redis }: ArchiveEnv, stream: Stream, entries: readonly LogEntry[]): Promise<ArchiveEntry[]> {
  // Another program's entry may claim a version.
  const unindexed = new Set<string>();
  for (let after = previousId(entries[0]!.id), more = true; more && compareIds(after, entries.at(-1)!.id) < 0;) {
    const page = await readUnindexed(redis, stream, after);
    for (const [id] of page.entries) unindexed.add(id);
    ({ through: after, more } = page);
  }
  return entries.map(({ id, fields }) => {
    const { type, key, version, meta } = readEnvelope(fields, stream.topic);
    return {
      id,
      fields,
      type,
      key,
      version: unindexed.has(id) ? undefined : version,
      occurredAt: occurredAtOf(id, meta),
    };
  });
}
