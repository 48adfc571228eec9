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
/** A claim lasts three times as long as the last attempt, within these bounds, so a dead process's claim expires. */
const [MIN_CLAIM_MS, MAX_CLAIM_MS] = [1_000, 30_000];

/** Set during a retry. A command started inside `decide` must not wait for the retry that it is part of. */
const withinRetry = new AsyncLocalStorage<true>();

/**
 * Keeps a command from starving. A command that has lost a race queues to retry, ahead of this process's new commands
 * on the same keys. After three losses it claims the keys, so that other processes wait too.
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
