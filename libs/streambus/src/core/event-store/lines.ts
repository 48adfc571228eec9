import type { Clock } from '../time/clock.js';

/** After this long the next command in line goes ahead, so a `decide` that hangs cannot block the others. */
const MAX_TURN_MS = 2_000;

/** How a turn has ended. */
type Ending = { outage: boolean };

/**
 * A queue of retrying commands for each key in this process. Only one command can win each round, so n commands that
 * retried together would need n² attempts.
 */
export class Lines {
  /** By topic and key: the turn of the last in line. */
  private readonly lasts = new Map<string, Promise<Ending>>();

  constructor(private readonly clock: Clock) {}

  /** Resolves once every command now queued for these keys has had its turn. Undefined if none is queued. */
  ahead(topic: string, keys: Iterable<string>): Promise<Ending[]> | undefined {
    if (this.lasts.size === 0) return undefined;
    const turns = [...keys].flatMap((key) => this.lasts.get(`${topic}/${key}`) ?? []);
    return turns.length > 0 ? Promise.all(turns) : undefined;
  }

  /** Joins all the keys' queues at once, which rules out deadlock. Resolves to the function that ends the turn. */
  async join(topic: string, keys: ReadonlySet<string>): Promise<(ending: Ending) => void> {
    const ahead = this.ahead(topic, keys);
    const names = Array.from(keys, (key) => `${topic}/${key}`);
    let end!: (ending: Ending) => void;
    const turn = new Promise<Ending>((resolve) => (end = resolve));
    for (const name of names) this.lasts.set(name, turn);
    // In an outage no command waits in line, or the last would fail only after all the others' timeouts.
    if ((await ahead)?.some(({ outage }) => outage)) end({ outage: true });
    const cancelTimer = this.clock.after(MAX_TURN_MS, () => end({ outage: false }));
    void turn.then(() => {
      cancelTimer();
      for (const name of names) if (this.lasts.get(name) === turn) this.lasts.delete(name);
    });
    return end;
  }
}
