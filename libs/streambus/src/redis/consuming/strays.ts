import type { Runner } from '../../core/consuming/runner.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import type { Exchanged, Policy } from './exchange.js';
import type { GroupStream } from './group-stream.js';
import { OfferedEntry } from './offer.js';
import type { ReadSize } from './read-size.js';
import type { Report } from './report.js';

/** As lua/consuming/lib/group.lua names it. */
const STRAYS = 'streambus-strays';

/** Moves the next strays (entries pending under no consumer of the bus) into `waiting`. */
export async function adoptStrays(
  target: GroupStream,
  { ordered, ledgerMs }: Policy,
  runner: Runner,
  size: ReadSize,
): Promise<Report & Pick<Exchanged, 'stuckAt'>> {
  const read = (await target.read(STRAYS, size.count(Infinity), ZERO_ID)).map(
    (entry) => new OfferedEntry(entry, runner),
  );
  size.note(read);
  const entries = read.map(({ id, type, gate, ledgerField }) => ({ id, type, gate, ledgerField }));
  return target.json('consuming/adopt-strays', { ordered, ledgerMs, entries });
}
