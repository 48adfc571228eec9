import type { Env } from '../../env.js';
import { Loop } from '../../background/loop.js';
import type { BreakerOptions } from '../group-options.js';
import type { BreakerRequest, BreakerState, FlowStore } from './ports.js';

const CLOSED_LOOK_MS = 1_000;
const OPEN_LOOK_MS = 250;
/** When the breaker opens, the streams deliver nothing for this long, which makes every pod read its state. */
const NOTICE_MS = 300;
/** After the breaker has closed, the number of concurrent runs doubles at most this often. */
const DOUBLING_MS = 200;
const RECOVERED_AFTER = 100;

/** One process's view of its group's breaker. */
export class Breaker {
  readonly loop: Loop;
  private state: BreakerState | undefined;
  private probeAt = 0;
  private succeeded = false;
  private ramp: { since: number; successes: number } | undefined;

  constructor(
    private readonly options: BreakerOptions,
    private readonly store: FlowStore,
    private readonly env: Env,
    private readonly onChange: () => void,
  ) {
    this.loop = new Loop('Watching the breaker', () => this.runOnce(), env);
  }

  get open(): BreakerState['open'] {
    return this.state?.open;
  }

  /** No run may start before this time. */
  get shutUntil(): number {
    if (!this.state) return Infinity;
    return this.state.open ? this.probeAt : 0;
  }

  /** The breaker has closed, and fewer than 100 runs have succeeded since. */
  get isRecovering(): boolean {
    return this.ramp !== undefined && !this.open && this.ramp.successes < RECOVERED_AFTER;
  }

  /** How many runs may be under way. */
  get slots(): number {
    if (this.open) return 1;
    if (!this.ramp) return Infinity;
    return Math.min(1 + this.ramp.successes, 2 ** Math.floor((this.env.clock.now() - this.ramp.since) / DOUBLING_MS));
  }

  async runOnce(): Promise<number> {
    await this.ask({ action: 'look' });
    return this.open ? OPEN_LOOK_MS : CLOSED_LOOK_MS;
  }

  /** Asks to be this interval's probe, and returns whether Redis granted that. */
  async probe(key: string): Promise<boolean> {
    return (await this.ask({ action: 'probe', key })).granted === true;
  }

  /** Gives back a probe that never reached the handler, such as a duplicate, so that the next probe need not wait. */
  async returnProbe(): Promise<void> {
    await this.ask({ action: 'return' });
  }

  async noteSuccess(wasProbe: boolean): Promise<void> {
    if (wasProbe) {
      this.succeeded = true;
      await this.ask({ action: 'close' });
      return;
    }
    if (this.ramp) this.ramp.successes++;
    // Report the success soon, so that it ends the streak of failures that other pods have counted.
    if (!this.succeeded && this.state?.streak) this.loop.wake();
    this.succeeded = true;
  }

  /** Returns true if the failure is blamed on an outage and not on the event, and so costs no attempt. */
  async noteFailure(key: string, event: string, error: string, isLast: boolean): Promise<boolean> {
    const { open, widespread, granted } = await this.ask({ action: 'fail', key, event, error });
    if (granted) await this.store.hold(NOTICE_MS);
    return open !== undefined || (isLast && widespread === true);
  }

  private async ask(request: BreakerRequest): Promise<BreakerState> {
    const { clock, logger } = this.env;
    const { succeeded } = this;
    this.succeeded = false;
    const state = await this.store.breaker(this.options, { ...request, succeeded });
    const before = this.state;
    this.state = state;
    this.probeAt = clock.now() + (state.open?.probeInMs ?? 0);
    if (state.open && !before?.open) {
      logger.error(
        { error: state.open.error },
        'The breaker is open; the group waits, and tries one event at each probe interval',
      );
      this.loop.wake();
    } else if (before?.open && !state.open) {
      logger.info('The breaker has closed');
      this.ramp = { since: clock.now(), successes: 0 };
    }
    if (!before || before.open?.probes !== state.open?.probes) this.onChange();
    return state;
  }
}
