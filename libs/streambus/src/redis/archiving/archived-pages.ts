import { wholePage } from '../../core/log/appends.js';
import type { LogEntry, PageSize } from '../../core/log/log.js';
import { MAX_ID } from '../../core/log/stream-id.js';
import type { Stream } from '../namespace/keys.js';
import type { ArchiveEnv } from './archive-env.js';

const PAGE: PageSize = { count: 1_000, bytes: 4 * 1024 * 1024 };

/** The archive's entries after an ID, in non-empty pages that never split an append. */
export async function* archivedPages(
  { archive }: ArchiveEnv,
  stream: Stream,
  start: string,
  to = MAX_ID,
): AsyncGenerator<LogEntry[]> {
  for (let after = start, ended = false; !ended;) {
    const page = await wholePage((query) => archive.ask((store) => store.page(stream, query)), { after, to, ...PAGE });
    if (page.entries.length > 0) yield page.entries;
    [after, ended] = [page.entries.at(-1)?.id ?? after, page.ended];
  }
}
