import { fieldsToRecord } from '../../core/events/entry.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import type { Connection, ScriptName } from '../connection/connection.js';
import { type DeadRow, deadRow } from '../consuming/dead-row.js';
import type { GroupKeys } from '../consuming/group-keys.js';
import { GroupStream } from '../consuming/group-stream.js';
import type { Stream } from '../namespace/keys.js';
import { replyCode } from '../connection/redis-error.js';
import type { KeyFacts, StreamFigures } from './replies.js';
import type { BusEnv } from '../bus-env.js';

const STEP = 500;
/** Stands in for "no owner" on servers without XNACK, as in lua/consuming/lib/hand-back.lua. */
const NOBODY = 'streambus-handed-back';

/** An entry that has failed, first at `sinceMs`, and will run again. */
export interface Retry {
  id: string;
  dueMs: number;
  attempts: number;
  error: string;
  sinceMs: number;
}

/** What operators read and change of one group on one stream. */
export class GroupControl {
  private readonly redis: Connection;
  private readonly target: GroupStream;
  private readonly keys: GroupKeys;

  constructor(
    private readonly env: BusEnv,
    readonly stream: Stream,
    readonly group: string,
  ) {
    this.redis = env.redis;
    this.target = new GroupStream(env.redis, stream, group);
    this.keys = this.target.keys;
  }

  /** The clock of the server that holds the stream. */
  now(): Promise<number> {
    return this.target.script('control/now', {});
  }

  /** `row` is the group's row of XINFO GROUPS. Passing it saves the script from listing every group. */
  figures(row?: object): Promise<StreamFigures> {
    return this.target.json('control/status', { row });
  }

  async setPaused(paused: boolean): Promise<void> {
    await this.change('control/pause', { paused });
  }

  /** If `gate` is given, it is used instead of the gate derived from `key`. */
  inspect(request: {
    key: string;
    gate?: string;
    entries: { id: string; type: string; ledgerField: string }[];
  }): Promise<KeyFacts> {
    return this.target.json('control/inspect', request);
  }

  /** How many keys will run again by themselves, now or after a delay. */
  dueKeys(): Promise<number> {
    return this.redis.call('ZCARD', this.keys.due);
  }

  /** Makes every retry that waits for its time due now, and gives how many keys that was. */
  async hurry(): Promise<number> {
    let total = 0;
    for (let hurried = STEP; hurried === STEP; total += hurried) {
      hurried = await this.target.script<number>('control/hurry', { limit: STEP });
    }
    return total;
  }

  /** Cancels an entry. False if it was not unread, waiting or running. */
  async cancel(request: { id: string; dryRun: boolean; key?: string; gate?: string }): Promise<boolean> {
    return (await this.change('control/cancel', request)) === 'cancelled';
  }

  /** Scans `waiting` for an entry's gate. Needed for a foreign entry, whose key only the application can derive. */
  async searchGate(id: string): Promise<string | undefined> {
    const pattern = `*\0?${id.replace('-', '-?')}\0*`;
    let cursor = '0';
    do {
      const reply = await this.redis.call<[string, string[]]>(
        'ZSCAN',
        this.keys.waiting,
        cursor,
        'MATCH',
        pattern,
        'COUNT',
        1000,
      );
      const [member] = reply[1];
      if (member !== undefined) return member.slice(0, member.indexOf('\0'));
      cursor = reply[0];
    } while (cursor !== '0');
    return undefined;
  }

  /** An entry that has been handed back has no owner, and no idle time. */
  async pending(after: string | undefined, limit: number) {
    const range = [after === undefined ? '-' : `(${after}`, '+', limit];
    const rows = await this.redis
      .call<[string, string, number, number][]>('XPENDING', this.stream.key, this.group, ...range)
      .catch((error: unknown) => {
        if (replyCode(error) === 'NOGROUP') return [];
        throw error;
      });
    return rows.map(([id, owner, idleMs, deliveries]) =>
      owner === NOBODY || owner === '' ? { id, owner: '', idleMs: 0, deliveries } : { id, owner, idleMs, deliveries },
    );
  }

  /** The entries of the latest completed batches, newest first. */
  async recent(batches: number): Promise<{ id: string; atMs: number }[]> {
    return (await this.redis.call<string[]>('LRANGE', this.keys.recent, 0, batches - 1)).flatMap((batch) => {
      const [at, ...ids] = batch.split(' ');
      return ids.toReversed().map((id) => ({ id, atMs: Number(at) }));
    });
  }

  /** The latest events that were skipped or cancelled, newest first. */
  async dropped(limit: number): Promise<{ id: string; outcome: string; atMs: number }[]> {
    const reply = await this.redis.call<string[]>('ZRANGE', this.keys.dropped, 0, limit - 1, 'REV', 'WITHSCORES');
    return Object.entries(fieldsToRecord(reply.flat())).map(([member, at]) => {
      const [outcome, id] = member.split(' ') as [string, string];
      return { id, outcome, atMs: Number(at) };
    });
  }

  async isDead(id: string): Promise<boolean> {
    return (await this.redis.call('HEXISTS', this.keys.deadLetters, id)) === 1;
  }

  async deadLetters(query: { after?: string; limit: number; holding?: boolean; key?: string }): Promise<DeadRow[]> {
    const reply = await this.target.script<Parameters<typeof deadRow>[]>('control/list-dead', query);
    return reply.map((row) => deadRow(...row));
  }

  /** The first entries that wait for a retry, the earliest due first. */
  async retries(limit: number, matches: (retry: Retry) => boolean = () => true): Promise<Retry[]> {
    const found: Retry[] = [];
    for (let [offset, looked] = [0, STEP]; looked === STEP && found.length < limit; offset += STEP) {
      const part = await this.retriesFrom(offset);
      looked = part.looked;
      found.push(...part.retries.filter(matches));
    }
    return found.slice(0, limit);
  }

  /** The retries among the 500 keys that are due last. `isPart` says that there may be more. */
  async lastRetries(): Promise<{ retries: Retry[]; isPart: boolean }> {
    const { looked, retries } = await this.retriesFrom(-STEP);
    return { retries, isPart: looked === STEP };
  }

  /** Gives how many of the IDs were dead letters. */
  releaseDead(request: { ids: string[]; redrive: boolean; ledgered: boolean; diedBy?: number }): Promise<number> {
    return this.change('control/release-dead', request);
  }

  /** When the Redis ledger recorded the work as done, even if that has expired. */
  async doneAt(field: string): Promise<number | 'running' | undefined> {
    const value = await this.target.script<string | null>('control/done-at', { field });
    if (value === null) return undefined;
    return value === 'running' ? value : Number(value);
  }

  /** Gives 1, or 0 if the ledger had no record of completed work. */
  forget(field: string): Promise<number> {
    return this.change('control/forget', { field });
  }

  types(): Promise<string[]> {
    return this.redis.call('HKEYS', this.keys.types);
  }

  /** The last entry that the group passed before it listed the type. */
  async listedSince(type: string): Promise<string> {
    return (await this.redis.call<string | null>('HGET', this.keys.types, type))?.split(' ')[1] ?? ZERO_ID;
  }

  /** `<from> <through>` of a backfill that is under way or was cut short, or else empty. */
  async backfillProgress(type: string): Promise<string> {
    return (await this.redis.call<string | null>('HGET', this.keys.state, `backfill ${type}`)) ?? '';
  }

  /** Gives how many entries it has queued. Undefined if another backfill has come between. */
  async backfill(
    step: Record<'type' | 'since' | 'progress' | 'from' | 'through', string> & {
      ids: string[];
      keys: string[];
      ledgered: boolean;
    },
  ): Promise<number | undefined> {
    const queued = await this.change<number>('control/backfill', step);
    return queued < 0 ? undefined : queued;
  }

  /** Moves a paused group, which drops all that is unfinished. Otherwise it says why not. */
  seek(request: { cursor: string; passed?: number; dryRun: boolean }): Promise<'set' | 'not-paused' | 'running'> {
    return this.change('control/seek', request);
  }

  async removeType(type: string): Promise<void> {
    while ((await this.change('control/remove-type', { type, limit: STEP })) === 'more');
  }

  /** False while a consumer's lease is running. */
  async remove({ dryRun }: { dryRun: boolean }): Promise<boolean> {
    const { stream, group } = this;
    const remove = async (only: boolean) =>
      (await this.target.script('control/remove-group', { dryRun: only })) === 'removed';
    if (!stream.topic.archive) return remove(dryRun);
    const { archive } = this.env;
    const isSaved = async () =>
      (await archive.ask(({ groups }) => groups.read(stream, group, '\u{10ffff}'))) !== undefined;
    if (dryRun) return isSaved().then(() => remove(true));
    // Repeat until neither has the group: a pod would copy it back from Redis to the archive, or the other way.
    do {
      await archive.ask(({ groups }) => groups.remove(stream, group));
      if (!(await remove(false))) return false;
    } while (await isSaved());
    return true;
  }

  private async retriesFrom(offset: number): Promise<{ looked: number; retries: Retry[] }> {
    type Reply = [number, [string, number, number, string, number][]];
    const [looked, rows] = await this.target.script<Reply>('control/list-retries', { offset, limit: STEP });
    return {
      looked,
      retries: rows.map(([id, dueMs, attempts, error, sinceMs]) => ({ id, dueMs, attempts, error, sinceMs })),
    };
  }

  /** On an archived stream it resolves once the archive has the change. */
  private change<Reply>(script: ScriptName, request: object): Promise<Reply> {
    const make = (mark?: string) => this.target.script<Reply>(script, { ...request, mark });
    return 'dryRun' in request && request.dryRun ? make() : this.env.groupSync.change(this.target, make);
  }
}
