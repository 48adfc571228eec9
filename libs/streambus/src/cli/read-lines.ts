import type { ImportOptions } from '../ops/lines/import-lines.js';
import type { RejectedLine } from '../ops/lines/store-lines.js';
import type { LineFile } from './line-file.js';
import { withProgress } from './progress.js';
import type { Session } from './session.js';

/** All rejected lines are named on stderr; the JSON result lists this many. */
const LISTED_ERRORS = 100;

type Hooks = Pick<ImportOptions, 'signal' | 'onRejected'> & { onProgress(): void };

/** Passes a file's lines to `store`, with a progress bar and Ctrl-C. A rejected line is named, and makes the exit code 1. */
export async function readLines<Result>(
  session: Session,
  file: LineFile,
  label: string,
  store: (lines: AsyncIterable<string>, hooks: Hooks) => Promise<Result>,
): Promise<{ result: Result; errors: RejectedLine[] }> {
  const signal = session.interruption();
  const errors: RejectedLine[] = [];
  const result = await withProgress(label, 'KiB', (progress) => {
    return store(file.lines(signal), {
      signal,
      onProgress: () => progress.update(Math.floor(file.bytesRead / 1024), Math.floor(file.size / 1024)),
      onRejected(rejected) {
        if (errors.length < LISTED_ERRORS) errors.push(rejected);
        session.exitCode = 1;
        progress.interject(() => session.terminal.note(`Line ${rejected.line}: ${rejected.message}`));
      },
    });
  });
  return { result, errors };
}
