import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { isOutage } from '../errors.js';
import type { Receipt } from '../publishing/receipt.js';
import { type Backoff, backoffMs } from '../time/backoff.js';
import { type Clock, sleep } from '../time/clock.js';
import { Claims } from './claims.js';
import { Lines } from './lines.js';
import type { ClaimStore } from './ports.js';
import type { Transaction } from './transaction.js';

const BACKOFF: Backoff = { delayMs: 1, maxDelayMs: 50 };
const LOSSES_BEFORE_CLAIM = 3;
/** A claim lasts three times as long as the last attempt took, within these bounds. Others wait no longer for a dead process. */
const [MIN_CLAIM_MS, MAX_CLAIM_MS] = [1_000, 30_000];

/** Set within a retry. A command that its `decide` makes must not wait for that retry to end. */
const withinRetry = new AsyncLocalStorage<true>();

/**
 * Keeps a command from losing for ever. One that has lost a race retries in its turn, ahead of this process's new commands
 * on those keys. If it goes on losing, it claims the keys from all processes.
 */
export class Turns {
  private readonly lines: Lines;
  private readonly claims: Claims | undefined;

  constructor(
    private readonly clock: Clock,
    store: ClaimStore | undefined,
  ) {
    this.lines = new Lines(clock);
    this.claims = store && new Claims(store, clock);
  }

  async run(transaction: Transaction): Promise<Receipt[]> {
    const { topic, keys } = transaction.request;
    if (withinRetry.getStore())
      for (;;) {
        const receipts = await transaction.attempt();
        if (receipts) return receipts;
      }
    const ahead = this.lines.ahead(topic, keys);
    if (ahead) await ahead;
    if (this.claims?.standInWay(topic, keys)) await this.claims.giveWay(topic, keys);
    return (await transaction.attempt()) ?? this.retry(transaction);
  }

  private async retry(transaction: Transaction): Promise<Receipt[]> {
    const { clock, claims } = this;
    const { topic, keys } = transaction.request;
    const leave = await this.lines.join(topic, transaction.contested);
    let name: string | undefined;
    try {
      for (let losses = 1, tookMs = 0; ; losses++) {
        if (losses >= LOSSES_BEFORE_CLAIM) {
          const forMs = Math.min(Math.max(3 * tookMs, MIN_CLAIM_MS), MAX_CLAIM_MS);
          await claims?.take(topic, { name: (name ??= randomUUID()), keys: [...transaction.contested], forMs });
        } else if (claims?.standInWay(topic, keys)) await claims.giveWay(topic, keys);
        const began = clock.now();
        const receipts = await withinRetry.run(true, () => transaction.attempt());
        if (receipts) return receipts;
        tookMs = clock.now() - began;
        await sleep(clock, Math.random() * backoffMs(BACKOFF, losses));
      }
    } catch (error) {
      leave({ outage: isOutage(error) });
      throw error;
    } finally {
      leave({ outage: false });
      if (name !== undefined) claims?.end(topic, name);
    }
  }
}
