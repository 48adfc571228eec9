import type { Activity, Condition } from './activity.js';
import { finishesWithin } from '../time/clock.js';
import type { Env } from '../env.js';
import { hasCode, type StreamBusError } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import { Loop } from './loop.js';
import { Starter } from './starter.js';
import { DEFAULT_TIMING } from '../time/timing.js';

/** Enough for a pass to end by itself. One that waits for a silent Redis ends when the connections close. */
const STOP_GRACE_MS = 250;

/** Prepares, starts and stops every activity of a process. One that cannot start does not block the others. */
export class Supervisor {
  /** The application's last bootstrap hook has run. */
  booted = false;
  private readonly starters: Starter[] = [];
  private readonly first: Starter[] = [];
  private readonly last: Starter[] = [];
  private readonly setUp: Loop;
  private readonly stops: Promise<unknown>[] = [];
  private phase: 'booting' | 'running' | 'stopping' = 'booting';
  private fault: string | undefined;
  private prepared = false;

  private drained: Promise<void> | undefined;

  constructor(private readonly env: Env) {
    this.setUp = new Loop('Setting up in Redis', () => this.prepareAll(), env);
  }

  /**
   * Activities marked `first` are prepared in order, and must succeed before any other is prepared. Those marked `last`
   * are prepared once all the others have been tried.
   */
  add(activity: Activity, { first = false, last = false } = {}): void {
    const starter = new Starter(activity, this.env);
    this.starters.push(starter);
    if (first) this.first.push(starter);
    if (last) this.last.push(starter);
  }

  /** Fails with `INVALID_CONFIG`. With a server down it resolves all the same, and the boot goes on in the background. */
  async boot(): Promise<void> {
    try {
      await this.prepareAll();
    } catch (error) {
      if (hasCode(error, 'INVALID_CONFIG', 'CLOSED')) throw error;
      this.setUp.failureLog.failed(error);
    }
    this.setUp.start();
  }

  /** The application has booted, so its handlers may run. */
  open(): void {
    if (this.phase === 'stopping') return;
    this.booted = true;
    for (const starter of this.starters) starter.open();
  }

  /** Call when Redis has lost what the activities recorded. */
  prepareAgain(): void {
    this.prepared = false;
    this.setUp.wake();
  }

  /** Drains the activities in parallel, then stops them. Safe twice, or before `boot`. */
  drain(drainMs: number): Promise<void> {
    this.phase = 'stopping';
    return (this.drained ??= this.drainAll(drainMs));
  }

  /** Ends all work of a process that must not go on, which is then neither ready nor live. */
  halt(fault: string, drainMs: number): void {
    this.fault = fault;
    void this.drain(drainMs);
  }

  /** Call it once the connections have closed. Only the application's own code can then be left running. */
  async stopped(): Promise<void> {
    await finishesWithin(this.env.clock, STOP_GRACE_MS, Promise.all(this.stops));
  }

  /** The health of each activity, or of the bus as a whole while it boots or stops. */
  conditions(): ({ name: string } & Condition)[] {
    if (this.phase === 'stopping')
      return [{ name: 'bus', notReady: this.fault ?? 'shutting down', notLive: this.fault }];
    if (this.phase === 'booting' || !this.booted) {
      return [
        { name: 'bus', notReady: this.setUp.failureLog.reason ?? 'starting', notLive: this.misconfigured?.message },
      ];
    }
    return this.starters.map((starter) => ({ name: starter.activity.name, ...starter.condition() }));
  }

  private get misconfigured(): StreamBusError | undefined {
    return this.starters.find((starter) => starter.misconfigured)?.misconfigured;
  }

  private async prepareAll(): Promise<number> {
    if (this.prepared) return Infinity;
    this.prepared = true;
    for (const starter of this.starters) starter.forget();
    try {
      for (const starter of this.first) if (this.phase !== 'stopping') await starter.prepare();
      if (this.phase !== 'stopping') await this.startAll();
    } catch (error) {
      this.prepared = false;
      throw error;
    }
    return Infinity;
  }

  // Try to prepare all before starting any: then bad options stop them all, and retention sees every new reader.
  private async startAll(): Promise<void> {
    const { clock, timing = DEFAULT_TIMING } = this.env;
    const prepared = new Set<Starter>();
    const attempt = (starters: Starter[]) =>
      Promise.allSettled(starters.map((starter) => starter.prepare().then(() => prepared.add(starter))));
    const attempts = attempt(this.starters.filter((starter) => !this.last.includes(starter))).then(async () => {
      if (this.phase !== 'stopping' && !this.misconfigured) await attempt(this.last);
    });
    await finishesWithin(clock, 2 * timing.silenceMs, attempts);
    if (this.phase === 'stopping') return;
    if (this.misconfigured) throw this.misconfigured;
    this.phase = 'running';
    for (const starter of this.starters) starter.start(prepared.has(starter));
  }

  private async drainAll(drainMs: number): Promise<void> {
    const { clock, logger } = this.env;
    this.stops.push(this.setUp.stop(), ...this.starters.map((starter) => starter.stop()));
    const drain = async (activity: Activity) => {
      const report = (error: unknown) =>
        logger.error({ error: describeFailure(error).message }, `Stopping ${activity.name} failed`);
      await activity.drain?.(drainMs).catch(report);
      const stop = Promise.all([activity.mainLoop?.stop(), activity.stop?.()]).catch(report);
      this.stops.push(stop);
      await finishesWithin(clock, STOP_GRACE_MS, stop);
    };
    const activities = this.starters.map(({ activity }) => activity);
    await Promise.all(activities.filter(({ drainsLast }) => !drainsLast).map(drain));
    await Promise.all(activities.filter(({ drainsLast }) => drainsLast).map(drain));
  }
}
