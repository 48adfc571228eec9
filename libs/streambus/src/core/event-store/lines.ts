import type { Clock } from '../time/clock.js';

/** After this the next in line goes ahead, so a `decide` that hangs holds up no other. */
const MAX_TURN_MS = 2_000;

/** How a turn has ended. */
type Ending = { outage: boolean };

/** A line for each key in this process. Only one can win a round, so n commands that retried together would need n² attempts. */
export class Lines {
  /** By topic and key: the turn of the last in line. */
  private readonly lasts = new Map<string, Promise<Ending>>();

  constructor(private readonly clock: Clock) {}

  /** Resolves once all that are now in line for these keys have had their turn. Undefined if there are none. */
  ahead(topic: string, keys: Iterable<string>): Promise<Ending[]> | undefined {
    if (this.lasts.size === 0) return undefined;
    const turns = [...keys].flatMap((key) => this.lasts.get(`${topic}/${key}`) ?? []);
    return turns.length > 0 ? Promise.all(turns) : undefined;
  }

  /** Joins all the keys' lines at once, so that no two wait for each other. Resolves to the function that ends the turn. */
  async join(topic: string, keys: ReadonlySet<string>): Promise<(ending: Ending) => void> {
    const ahead = this.ahead(topic, keys);
    const names = Array.from(keys, (key) => `${topic}/${key}`);
    let end!: (ending: Ending) => void;
    const turn = new Promise<Ending>((resolve) => (end = resolve));
    for (const name of names) this.lasts.set(name, turn);
    // In an outage nobody waits in line, or the last would fail only after all the others' timeouts.
    if ((await ahead)?.some(({ outage }) => outage)) end({ outage: true });
    const cancelTimer = this.clock.after(MAX_TURN_MS, () => end({ outage: false }));
    void turn.then(() => {
      cancelTimer();
      for (const name of names) if (this.lasts.get(name) === turn) this.lasts.delete(name);
    });
    return end;
  }
}
