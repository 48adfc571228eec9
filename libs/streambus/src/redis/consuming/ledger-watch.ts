import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { Loop } from '../../core/background/loop.js';
import {
  type HandledEvent,
  type LedgerGuard,
  LedgerInDoubt,
  type LedgerMark,
  type LedgerState,
  type TransactionalLedger,
} from '../../core/consuming/ledger.js';
import { earlier, later } from '../../core/log/intervals.js';
import { describeLoss, type Loss, remedyOf } from '../../core/log/loss-detector.js';
import { compareIds, firstAfter, MAX_ID, previousId, timeOfId, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../bus-env.js';
import { redisTime } from '../connection/time.js';
import { RedisLosses } from '../log/losses.js';
import type { GroupStream } from './group-stream.js';
import { placeAfter } from './place.js';

/** Postgres loses its newest commits first, so checking the latest few is enough to detect a loss. */
const MAX_UNMARKED = 32;
const SOON_MS = 50;

export interface LedgerWatchParts {
  env: BusEnv;
  logger: Logger;
  target: GroupStream;
  ledger: TransactionalLedger;
  ttlMs: number;
  /** Whether an exchange sent after `time` has confirmed that the consumer still holds its entries. */
  isConfirmedSince: (time: number) => boolean;
}

/**
 * Notices when a ledger in Postgres has gone back, and moves its group back on one stream to run the lost events again.
 *
 * Every two seconds it writes a numbered mark beside the ledger, which says how far the group has finished, and then tells Redis
 * the number. So a backup has a lower number than Redis, and its mark says where to begin again. Commits since the last mark are
 * looked up when the server has changed. Each claim reads the mark too, so no newer event runs on a ledger that has gone back.
 */
export class LedgerWatch implements LedgerGuard {
  readonly loop: Loop;
  readonly stream: string;
  private readonly losses: RedisLosses;
  /** The ledger's state when it was last found to have lost nothing. */
  private trusted: Required<LedgerState> | undefined;
  private unmarked: HandledEvent[] = [];
  private newRound: { round: string; seenAt: number } | undefined;
  private loss: (Loss & { noticedMs: number }) | undefined;

  constructor(private readonly parts: LedgerWatchParts) {
    const { env, logger, target } = parts;
    this.stream = target.stream.name;
    this.losses = new RedisLosses(env);
    this.loop = new Loop('Comparing the ledger', () => this.runOnce(), { ...env, logger });
  }

  get notReady(): string | undefined {
    return this.loss ? `${describeLoss(this.loss)} ${remedyOf(this.loss)}` : this.loop.failure;
  }

  expect(): (found: LedgerState) => void {
    // A claim's snapshot may be older than a mark that is written meanwhile.
    const { trusted } = this;
    return ({ server, mark }) => {
      const isSame = trusted?.server === server && trusted.mark.round === mark?.round;
      if (isSame && mark.count >= trusted.mark.count && !this.loss) return;
      if (!this.loss) this.loop.wake();
      throw new LedgerInDoubt();
    };
  }

  committed(record: HandledEvent): void {
    if (this.unmarked.push(record) > MAX_UNMARKED) this.unmarked.shift();
  }

  /** Writes a last mark to cover this process's latest commits, since no other process knows to check them. */
  async finish(): Promise<void> {
    await this.loop.stop();
    if (this.unmarked.length > 0) await this.runOnce();
  }

  async runOnce(): Promise<number> {
    const { env, target, ledger } = this.parts;
    const { trusted } = this;
    const place = { namespace: env.namespace, group: target.group, stream: this.stream };
    const unmarked = [...this.unmarked];
    // Ask Redis first, so that everything it reports was committed before Postgres is asked.
    const seen = await target.json<{ count: number; first?: string; need?: string }>('consuming/ledger-mark', {});
    if (seen.need === undefined) return env.timing.registryPollMs;
    const { server, mark: stored } = await ledger.state(place);
    const count = Math.max(seen.count, trusted?.mark.count ?? 0);
    const lostUnmarked = trusted && trusted.server !== server && !(await ledger.hasAll(unmarked));
    const wentBack = lostUnmarked || (stored?.count ?? 0) < count;

    let through = previousId(seen.need);
    if (wentBack) {
      const kept = earlier(stored?.through ?? seen.first ?? ZERO_ID, lostUnmarked ? trusted.mark.through : MAX_ID);
      const cursor = await this.rewind(earlier(kept, through), through, stored !== undefined);
      if (cursor === undefined) return env.timing.registryPollMs;
      through = cursor;
    }
    let mark = stored;
    if (!mark || wentBack || unmarked.length > 0 || mark.through !== through) {
      const round = stored && !wentBack ? stored.round : randomUUID();
      mark = { count: Math.max(count, stored?.count ?? 0) + 1, round, through };
      if (!(await ledger.swapMark(place, { server, mark: stored }, mark))) return SOON_MS;
    }
    if (mark.count > seen.count) await target.script('consuming/ledger-mark', mark);
    this.unmarked = this.unmarked.filter((record) => !unmarked.includes(record));
    if (this.loss || !trusted) await this.losses.write(this.owner, undefined);
    this.loss = undefined;
    if (!this.hasJoined(mark)) return SOON_MS;
    this.trusted = { server, mark };
    return env.timing.registryPollMs;
  }

  private get owner(): string {
    return `ledger ${this.parts.target.group} ${this.stream}`;
  }

  /**
   * Whether the consumer has made an exchange since the group was last moved back. Until then it may hold entries that
   * must not run.
   */
  private hasJoined({ round }: LedgerMark): boolean {
    if (round === this.trusted?.mark.round) return true;
    if (this.newRound?.round !== round) this.newRound = { round, seenAt: this.parts.env.clock.now() };
    return this.parts.isConfirmedSince(this.newRound.seenAt);
  }

  /**
   * Gives the ID after which the group goes on, or undefined while it waits for an operator. A ledger without a mark may be in
   * the wrong database, where all of history would run again.
   */
  private async rewind(wanted: string, finished: string, hasMark: boolean): Promise<string | undefined> {
    const { env, logger, target } = this.parts;
    const nowMs = Math.floor(await redisTime(env.redis));
    const { trimmed, trimmedThrough } = await env.log.extent(target.stream);
    const cursor = await this.withinTtl(later(wanted, trimmedThrough), nowMs);
    const isWhole = cursor === wanted;
    const missing = hasMark ? { id: cursor } : { id: finished, neverMarked: true };
    if (!(isWhole && hasMark) && !(await this.isAccepted({ ...missing, effectsFrom: firstAfter(wanted) }, nowMs)))
      return undefined;
    if (compareIds(cursor, finished) > 0) {
      logger.error(
        'Postgres has gone backwards. The group has unfinished events older than any that it could safely repeat, so it does not repeat the lost ones',
      );
      return finished;
    }
    if ((await target.script('consuming/rewind', await placeAfter(env, target.stream, cursor, trimmed))) !== 'set')
      return undefined;
    logger.error(
      { after: cursor, ...(!isWhole && { lostAfter: wanted }) },
      'Postgres has gone backwards. The group reads its events again, and runs those that the ledger has lost',
    );
    return cursor;
  }

  /** The ledger may have forgotten events older than its TTL, which would then take effect twice. */
  private async withinTtl(after: string, nowMs: number): Promise<string> {
    const { env, target, ttlMs } = this.parts;
    const [next] = (await env.log.page(target.stream, { after, to: MAX_ID, count: 1, bytes: 1 })).entries;
    return next && timeOfId(next.id) < nowMs - ttlMs ? previousId(`${Math.ceil(nowMs - ttlMs)}-0`) : after;
  }

  private async isAccepted(missing: Omit<Loss, 'reader' | 'stream'>, nowMs: number): Promise<boolean> {
    const { logger, target } = this.parts;
    if (this.loss && (await this.losses.read(this.owner)).acceptedMs >= this.loss.noticedMs) return true;
    const loss = { reader: `group ${target.group}`, stream: this.stream, ...missing };
    if (!this.loss) logger.error(`${describeLoss(loss)} ${remedyOf(loss)}`);
    this.loss = { ...loss, noticedMs: this.loss?.noticedMs ?? nowMs };
    await this.losses.write(this.owner, loss);
    return false;
  }
}
