/** How long the group's rate is measured before each decision. */
export const DEFERENCE_WINDOW_MS = 100;
/** Below this many events a millisecond, Redis has time to spare for passing keys between pods. */
const FLOOD = 5;
const RETRY_AFTER_MS = 1_000;

/**
 * Decides when a consumer should leave a stream to the others. Passing a key between pods costs Redis more than a fast
 * handler costs a pod, so in a flood over few keys one pod outruns two. A consumer that keeps fetching keys which a senior
 * one holds therefore stops fetching, for only as long as the group is faster without it.
 */
export class Deference {
  /** The group's rate before this consumer stopped fetching. Undefined while the consumer fetches. */
  private together: number | undefined;
  private window = { since: -Infinity, succeeded: 0, delivered: 0, contended: 0 };
  private retryAt = 0;

  get standingBack(): boolean {
    return this.together !== undefined;
  }

  /** After each exchange. `succeeded` is the group's total, and `contended` counts entries left to a senior consumer. */
  observe(now: number, { succeeded, delivered, contended }: Record<'succeeded' | 'delivered' | 'contended', number>) {
    const { window } = this;
    window.delivered += delivered;
    window.contended += contended;
    if (now - window.since < DEFERENCE_WINDOW_MS) return;
    const rate = (succeeded - window.succeeded) / (now - window.since);
    this.window = { since: now, succeeded, delivered: 0, contended: 0 };
    if (this.together === undefined) {
      if (rate >= FLOOD && window.contended * 4 > window.delivered && now >= this.retryAt) this.together = rate;
    } else if (rate < this.together) {
      this.together = undefined;
      this.retryAt = now + RETRY_AFTER_MS;
    }
  }
}
