import type { BusEnv } from '../../redis/bus-env.js';
import { noteLostDeadlines } from '../sagas/lost-deadlines.js';
import { readEntry } from '../topics/entries.js';
import type { Located, RecordedGroup } from './recorded-group.js';

/** Says whether the event was unread, waiting or running. */
export async function cancelEvent(env: BusEnv, group: RecordedGroup, ref: string): Promise<boolean> {
  const found = await group.locate(ref, (candidate) => cancel(env, candidate, true));
  if (!found) return false;
  await noteLostDeadlines(env, found.target.stream, [found.id], 'cancelled');
  return cancel(env, found, false);
}

async function cancel(env: BusEnv, { target, id }: Located, dryRun: boolean): Promise<boolean> {
  const entry = await readEntry(env, target.stream, id);
  const tryAt = (place: { key?: string; gate?: string }) => target.cancel({ id, dryRun, ...place });
  if (await tryAt({ key: entry?.key })) return true;
  if (!entry || entry.key !== undefined) return false;
  const gate = await target.searchGate(id);
  return gate !== undefined && tryAt({ gate });
}
