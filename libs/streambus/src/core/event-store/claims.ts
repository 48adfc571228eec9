import { type Clock, sleep } from '../time/clock.js';
import type { Claim, ClaimStore } from './ports.js';

/** How often a process that runs commands on a topic refreshes the topic's claims, in the background. */
const LOOK_MS = 100;
const WAITING_LOOK_MS = 5;

interface Seen {
  claims: readonly Claim[];
  at: number;
  looking?: Promise<unknown>;
}

/**
 * This process's cached view of each topic's claims. If Redis does not answer, no claims are assumed; the command
 * itself reports the outage.
 */
export class Claims {
  private readonly topics = new Map<string, Seen>();

  constructor(
    private readonly store: ClaimStore,
    private readonly clock: Clock,
  ) {}

  /** Whether any of these keys was claimed at the last refresh. */
  standInWay(topic: string, keys: readonly string[]): boolean {
    const seen = this.seen(topic);
    if (Math.abs(this.clock.now() - seen.at) >= LOOK_MS) void this.look(topic);
    return seen.claims.some((claim) => overlaps(claim, keys));
  }

  /** Waits for the claims known now to end. Later claims are ignored, or the wait might never end. */
  async giveWay(topic: string, keys: readonly string[]): Promise<void> {
    const seen = this.seen(topic);
    const names = new Set(seen.claims.filter((claim) => overlaps(claim, keys)).map(({ name }) => name));
    while (seen.claims.some(({ name }) => names.has(name))) await this.look(topic, WAITING_LOOK_MS);
  }

  /** Makes or renews a claim, and waits until it is the oldest on its keys. */
  async take(topic: string, own: Claim & { forMs: number }): Promise<void> {
    for (;;) {
      const oldest = (await this.exchange(topic, own)).find((claim) => overlaps(claim, own.keys));
      if (!oldest || oldest.name === own.name) return;
      await sleep(this.clock, WAITING_LOOK_MS);
    }
  }

  end(topic: string, name: string): void {
    void this.exchange(topic, { name, keys: [], forMs: 0 });
  }

  private look(topic: string, afterMs = 0): Promise<unknown> {
    const seen = this.seen(topic);
    const look = async () => {
      if (afterMs > 0) await sleep(this.clock, afterMs);
      await this.exchange(topic);
      seen.looking = undefined;
    };
    return (seen.looking ??= look());
  }

  private async exchange(topic: string, own?: Claim & { forMs: number }): Promise<readonly Claim[]> {
    const claims = await this.store.exchange(topic, own).catch(() => []);
    return Object.assign(this.seen(topic), { claims, at: this.clock.now() }).claims;
  }

  private seen(topic: string): Seen {
    if (!this.topics.has(topic)) this.topics.set(topic, { claims: [], at: -Infinity });
    return this.topics.get(topic)!;
  }
}

function overlaps(claim: Claim, keys: readonly string[]): boolean {
  return claim.keys.some((key) => keys.includes(key));
}
