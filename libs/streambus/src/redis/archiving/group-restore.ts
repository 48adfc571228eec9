import { readEnvelope } from '../../core/events/envelope.js';
import { earlier } from '../../core/log/intervals.js';
import { waitsForArchive } from '../../core/topic.js';
import { type GroupRecord, mergeRecords } from '../consuming/group-record.js';
import type { GroupStream } from '../consuming/group-stream.js';
import type { ArchiveEnv } from './archive-env.js';
import type { StreamSync } from './stream-sync.js';

/** What is saved of a group beside its rows, which lua/archiving/lib/rows.lua lists. */
interface GroupPlace {
  /** The group's `state` hash. Entries up to the cursor are finished, unless they have rows or were running. */
  state: Record<string, string> & { cursor: string };
  types: Record<string, string>;
  running?: [id: string, gate: string, ledgerField: string][];
  cancelled?: string[];
}

export interface RestoredGroup {
  /** The group continues after this ID. */
  position: string;
  /** How many events it has yet to finish, of which some may have run before, and how many dead letters it has. */
  again: number;
  dead: number;
}

type Rows = [name: string, value: string][];

/** Puts a group back as it was last saved. Undefined if that proves needless, or another process has finished it. */
export async function restoreGroup(
  env: ArchiveEnv,
  streams: StreamSync,
  target: GroupStream,
): Promise<RestoredGroup | undefined> {
  const { stream, group } = target;
  const result = { position: '', again: 0, dead: 0 };
  let plan: (Awaited<ReturnType<typeof planOf>> & { revision: string }) | undefined;
  for (let after = ''; ;) {
    const saved = await env.archive.ask(({ groups }) => groups.read(stream, group, after));
    if (!saved) return undefined;
    const record = saved.record === undefined ? undefined : (JSON.parse(saved.record) as GroupRecord);
    if (saved.revision !== plan?.revision) {
      plan = {
        ...(await planOf(env, streams, target, JSON.parse(saved.place) as GroupPlace, record)),
        revision: saved.revision,
      };
      Object.assign(result, { position: plan.cursor, again: plan.unread + (plan.place.running?.length ?? 0), dead: 0 });
      if (record) await recordAgain(env, target, record);
    }
    const { revision: stored, cursor, passed, place, runsAgain } = plan;
    const rows = await withKeys(
      env,
      target,
      saved.rows.filter(([name]) => runsAgain || !/^[ws]/.test(name)),
    );
    const [outcome, next] = await target.script<[string, string?]>('archiving/restore-group', {
      ...(saved.rows.length > 0 ? { through: saved.rows.at(-1)![0] } : { place, passed }),
      stored,
      cursor,
      ledgered: record?.ledger === 'redis',
      after,
      rows,
    });
    if (outcome === 'whole') return undefined;
    if (outcome === 'restored') {
      env.logger.warn(
        { group, stream: stream.name, ...result },
        'The group was behind the archive, and has been restored',
      );
      return result;
    }
    if (outcome === 'stream-behind') plan = undefined;
    result.dead += rows.filter(([name]) => name.startsWith('d')).length;
    result.again += rows.filter(([name]) => /^[ws]/.test(name)).length;
    after = next ?? '';
  }
}

/** Gives the registry the saved record, unless it has a newer one. Only this stream's topic is added, since only that is restored. */
export async function recordAgain(
  { registry }: ArchiveEnv,
  { group, stream }: GroupStream,
  saved: GroupRecord,
): Promise<void> {
  const restored = { ...saved, topics: [stream.topic.name] };
  await registry.update<GroupRecord>('group', group, (current) => mergeRecords(restored, current ?? restored));
}

async function planOf(
  env: ArchiveEnv,
  streams: StreamSync,
  { stream }: GroupStream,
  place: GroupPlace,
  record?: GroupRecord,
) {
  const { archive } = await streams.align(stream);
  // With a background archive, the group may have read past the archive's end.
  const end = waitsForArchive(env.topics.current(stream).topic)
    ? archive.through
    : (await env.recent.extent(stream)).last;
  // Any event after the save may have run, and an at-most-once group would rather miss one than run it again.
  const runsAgain = record?.delivery !== 'at-most-once';
  const cursor = runsAgain ? earlier(place.state.cursor, end) : end;
  const read = await env.archive.ask((store) => store.countThrough(stream, cursor));
  return {
    cursor,
    runsAgain,
    place: runsAgain ? place : { ...place, running: undefined },
    passed: cursor === earlier(cursor, archive.through) ? archive.trimmed + read : undefined,
    unread: archive.events - read,
  };
}

/** A stray has no gate yet, so its row gets its key. */
async function withKeys({ archive }: ArchiveEnv, { stream }: GroupStream, rows: Rows): Promise<Rows> {
  const ids = rows.flatMap(([name]) => (name.startsWith('s') ? [name.slice(1)] : []));
  if (ids.length === 0) return rows;
  const entries = await archive.ask((store) => store.find(stream, ids, Number.MAX_SAFE_INTEGER));
  const keys = new Map(entries.map(({ id, fields }) => [`s${id}`, readEnvelope(fields, stream.topic).key]));
  return rows.map(([name, value]) => [name, keys.get(name) ?? value]);
}
