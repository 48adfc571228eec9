import { FailureLog } from '../background/failure-log.js';
import type { Env } from '../env.js';
import { hasCode } from '../errors.js';
import type { EventSink } from '../publishing/ports.js';
import { describeFailure } from '../reporting/failure.js';
import { DEFAULT_TIMING } from '../time/timing.js';
import {
  beginning,
  dueMsOf,
  ended,
  owedOccurrences,
  owingDue,
  type Present,
  publishedBefore,
  replaced,
  replacedAt,
  type Series,
  type SeriesDefinition,
  takenOver,
} from './series.js';

/** The recurring events of a namespace, as JSON by name. Each has a turn: the time from which a process may claim it. */
export interface SeriesStore {
  get(name: string): Promise<string | undefined>;
  /** Stores a series, or removes it, unless another process has changed it since it was `expected`. */
  swap(
    name: string,
    expected: string | undefined,
    next: { json: string; turnMs: number } | undefined,
  ): Promise<boolean>;
  /** Infinity if there is no series. */
  firstTurnMs(): Promise<number>;
  /** Returns the series whose turn has come, earliest first, and postpones their turn so no other process gets them. */
  claim(claim: SeriesClaim): Promise<[name: string, json: string][]>;
  /** Whether this copy is out of date, since another store has the series of its topic now. */
  hasMoved?(series: Series): Promise<boolean>;
  /** The series of this name in the other store. An outage during a move can leave one in both, and so can a backup. */
  elsewhere?(name: string): Promise<string | undefined>;
  /** If both stores got a series of one name in the same millisecond, the other's holds. */
  readonly losesTies?: boolean;
}

export interface SeriesClaim {
  now: number;
  untilMs: number;
  limit: number;
}

/** When the processes of a namespace have been able to publish a store's series. */
export interface Uptime {
  /** Records that this process has been able to publish for `runningMs`, and counts it as up for another `leaseMs`. */
  attend(runningMs: number, leaseMs: number): Promise<Present>;
}

export interface Repeats {
  define(name: string, definition: SeriesDefinition): Promise<void>;
  remove(name: string): Promise<boolean>;
}

/** A series that this process has claimed, as it stored it. */
interface Claimed {
  name: string;
  json: string;
  series: Series;
  present: Present;
  /** By this process's clock. */
  startedAt: number;
}

/** How far the sending of a claim has got. */
interface Outcome {
  followingMs?: number;
  error?: string;
}

/** A process that is cut off, or a series that keeps failing, for longer than this counts as having been down. */
const DOWN_AFTER_MS = 60_000;
/** The limit on series per claim, on one series' occurrences per turn, and on concurrent writes to the store. */
const AT_ONCE = 100;
const LEASE_POLLS = 3;
/** A failing series waits for as long as it has been failing, within these bounds. */
const RETRY = { minMs: 100, maxMs: 10_000 };
/** The wait after other processes have claimed all that was due. */
const LOOK_AGAIN_MS = 10;

/**
 * Publishes the occurrences of recurring events. It claims a series, stores what is owed, sends that, and stores how far
 * it got. A claim only saves work: two processes that hold the same series send the same events in the same order.
 */
export class Repeater implements Repeats {
  private readonly leaseMs: number;
  private readonly storeFailures: FailureLog;
  /** The names of the series whose occurrences are being sent. */
  private readonly sending = new Set<string>();
  private readonly turns = new Set<Promise<void>>();
  /** Thousands of sends can end together, as after an outage, so their writes queue in `AT_ONCE` lanes. */
  private readonly lanes: Promise<unknown>[] = [];
  private writes = 0;
  private runningSince = 0;
  private reachedAt = -Infinity;

  constructor(
    private readonly parts: { store: SeriesStore; uptime: Uptime; sink: EventSink; turnEnded?: () => void },
    private readonly env: Env,
  ) {
    this.leaseMs = LEASE_POLLS * (env.timing ?? DEFAULT_TIMING).registryPollMs;
    this.storeFailures = new FailureLog('Recording the progress of recurring events', env.logger, env.clock);
  }

  /** Creates or replaces a series. A series that has moved from another store continues from its `predecessor`. */
  async define(name: string, given: SeriesDefinition, predecessor?: Series): Promise<void> {
    for (;;) {
      const stored = await this.parts.store.get(name);
      const present = await this.attend();
      const own = stored === undefined ? undefined : parseSeries(stored);
      const current = predecessor ? takenOver(own, predecessor, present) : own;
      // Skip the write if nothing changed: every pod calls this at boot, and a write would end another pod's claim.
      if (current?.nextMs !== undefined && JSON.stringify({ ...current, ...given }) === stored) return;
      const next = current ? replaced(current, given, present) : beginning(given, present.now);
      const arrivedMs = current?.nextMs === undefined ? present.now : current.arrivedMs;
      if (await this.swap(name, stored, { ...next, arrivedMs })) return;
    }
  }

  /** Ends a series that moves to another store. This store still publishes what is due; any rest is returned. */
  async handOver(name: string): Promise<Series | undefined> {
    for (;;) {
      const json = await this.parts.store.get(name);
      if (json === undefined) return undefined;
      const [series, present] = [parseSeries(json), await this.attend()];
      if (series.nextMs === undefined) return undefined;
      if (await this.endIfReplaced({ name, json, series, present })) continue;
      const { owed, failure, nextMs, ...definition } = owingDue(series, present);
      if (await this.swap(name, json, { ...definition, owed, failure })) return { ...definition, nextMs };
    }
  }

  remove(name: string): Promise<boolean> {
    return removeSeries(this.parts.store, name);
  }

  /**
   * Starts to publish what is due, and gives the milliseconds until more may be. It does not wait for the sending, so a
   * series that fails, however slowly, holds up no other.
   */
  async runOnce(stopping?: AbortSignal): Promise<number> {
    const { store } = this.parts;
    const turnMs = await store.firstTurnMs();
    if (turnMs === Infinity) {
      this.noteRunning();
      return Infinity;
    }
    const startedAt = this.env.clock.now();
    const present = await this.attend();
    const { now } = present;
    if (turnMs > now || stopping?.aborted) return turnMs - now;
    const claimed = await store.claim({ now, untilMs: now + this.leaseMs, limit: AT_ONCE });
    await Promise.all(
      claimed.map(async ([name, json]) => {
        if (this.sending.has(name)) return;
        try {
          const claim = { name, json, series: parseSeries(json), present, startedAt };
          if (await store.hasMoved?.(claim.series)) await store.swap(name, json, undefined);
          else if (!(await this.endIfReplaced(claim))) await this.begin(claim, stopping);
        } catch (error) {
          // Its turn comes again when the claim runs out.
          this.storeFailures.failed(new Error(`"${name}": ${describeFailure(error).message}`));
        }
      }),
    );
    return claimed.length > 0 ? 0 : LOOK_AGAIN_MS;
  }

  /** Resolves once all that `runOnce` has started has ended. */
  async idle(): Promise<void> {
    await Promise.all(this.turns);
  }

  /** Ends a series that another store has taken on, and says whether it was one. */
  private async endIfReplaced({ name, json, series, present }: Omit<Claimed, 'startedAt'>): Promise<boolean> {
    const { store } = this.parts;
    const other = series.nextMs === undefined ? undefined : await store.elsewhere?.(name);
    const endMs = replacedAt(series, other === undefined ? undefined : parseSeries(other), store.losesTies);
    if (endMs !== undefined) await this.swap(name, json, ended(series, { ...present, now: endMs }));
    return endMs !== undefined;
  }

  private async begin(claimed: Claimed, stopping: AbortSignal | undefined): Promise<void> {
    const { name, present } = claimed;
    let claim = claimed;
    if (!claim.series.owed) {
      let series: Series;
      try {
        series = owingDue(claim.series, present);
      } catch (error) {
        return this.settle(claim, { error: describeFailure(error).message });
      }
      const turnMs = series.owed ? present.now + this.leaseMs : dueMsOf(series);
      // If another process changed the series meanwhile, that process has also set its next turn.
      if (!(await this.swap(name, claim.json, series, turnMs)) || !series.owed) return;
      claim = { ...claim, series, json: JSON.stringify(series) };
    }
    const turn = this.takeTurn(claim, stopping).finally(() => this.turns.delete(turn));
    this.turns.add(turn);
  }

  private async takeTurn(claim: Claimed, stopping: AbortSignal | undefined): Promise<void> {
    this.sending.add(claim.name);
    const outcome = await this.send(claim, stopping);
    const lane = this.writes++ % AT_ONCE;
    await (this.lanes[lane] = Promise.resolve(this.lanes[lane])
      .then(() => {
        this.sending.delete(claim.name);
        return this.settle(claim, outcome);
      })
      .then(
        () => this.storeFailures.succeeded(),
        (error: unknown) => stopping?.aborted || this.storeFailures.failed(error),
      ));
    this.parts.turnEnded?.();
  }

  private async send({ name, series, startedAt }: Claimed, stopping: AbortSignal | undefined): Promise<Outcome> {
    const outcome: Outcome = {};
    let count = 0;
    try {
      for (const { event, followingMs } of owedOccurrences(name, series)) {
        // After a long freeze, another process may have sent this occurrence so long ago that its token has expired.
        if (stopping?.aborted || this.env.clock.now() - startedAt > DOWN_AFTER_MS) break;
        await this.parts.sink.append([event]).catch((error: unknown) => {
          // The occurrence's business ID is already published under another key, for instance by hand.
          if (!hasCode(error, 'DUPLICATE_CONFLICT')) throw error;
        });
        outcome.followingMs = followingMs;
        if (++count === AT_ONCE) break;
      }
    } catch (error) {
      if (!stopping?.aborted) outcome.error = describeFailure(error).message;
    }
    return outcome;
  }

  /** Stores an outcome, and with that gives the series its next turn. */
  private async settle({ name, json, series: claimed, present, startedAt }: Claimed, outcome: Outcome): Promise<void> {
    const { logger, clock } = this.env;
    const { followingMs, error } = outcome;
    if (error !== undefined && error !== claimed.failure?.error)
      logger.error({ series: name, error }, 'A recurring event cannot be published; retrying');
    else if (error === undefined && followingMs !== undefined && claimed.failure)
      logger.info({ series: name }, 'A recurring event is published again');

    const now = present.now + Math.floor(clock.now() - startedAt);
    for (let stored: string | undefined = json; stored !== undefined; stored = await this.parts.store.get(name)) {
      let series = parseSeries(stored);
      if (followingMs !== undefined) series = publishedBefore(recovered(series, present), followingMs);
      let turnMs = dueMsOf(series);
      // A `turnMs` in the future means that another process has published the occurrence meanwhile.
      if (error !== undefined && turnMs <= present.now) {
        const sinceMs = series.failure?.sinceMs ?? present.now;
        series = { ...series, failure: { error, sinceMs } };
        turnMs = now + Math.min(RETRY.maxMs, Math.max(RETRY.minMs, now - sinceMs));
      } else if (series.owed) turnMs = Math.max(turnMs, now); // A long backlog goes behind the others that are due.
      if (await this.swap(name, stored, series, turnMs)) return;
    }
  }

  private swap(name: string, expected: string | undefined, series: Series, turnMs = dueMsOf(series)): Promise<boolean> {
    const next = turnMs === Infinity ? undefined : { json: JSON.stringify(series), turnMs };
    return this.parts.store.swap(name, expected, next);
  }

  private attend(): Promise<Present> {
    return this.parts.uptime.attend(this.noteRunning(), this.leaseMs);
  }

  /** Call whenever the store has answered. Returns how long the store has been reachable without a long break. */
  private noteRunning(): number {
    const now = this.env.clock.now();
    if (now - this.reachedAt > DOWN_AFTER_MS) this.runningSince = now;
    this.reachedAt = now;
    return Math.ceil(now - this.runningSince);
  }
}

export function parseSeries(json: string): Series {
  return JSON.parse(json) as Series;
}

/** Says whether there was such a series. */
export async function removeSeries(store: SeriesStore, name: string): Promise<boolean> {
  for (;;) {
    const stored = await store.get(name);
    if (stored === undefined || (await store.swap(name, stored, undefined))) return stored !== undefined;
  }
}

/** Clears the series' failure. A failure longer than `DOWN_AFTER_MS` counts as a downtime of this series. */
function recovered({ failure, ...series }: Series, { now, downtimes }: Present): Series {
  if (!failure || now - failure.sinceMs <= DOWN_AFTER_MS) return series;
  const earlier = downtimes.filter(([fromMs]) => fromMs < failure.sinceMs);
  return owingDue(series, { now, downtimes: [...earlier, [failure.sinceMs, now]] });
}
