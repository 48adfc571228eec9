const SHORT_ROUND = 1_000;

/** Decides when a generation has caught up. Each round reads up to where the streams ended when the round began. */
export class Rounds {
  private previous = Infinity;
  private current = 0;

  count(entries: number): void {
    this.current += entries;
  }

  /** Ends a round, and says whether another would come no closer. */
  end(): boolean {
    const close = this.current <= SHORT_ROUND || this.current >= this.previous;
    [this.previous, this.current] = [this.current, 0];
    return close;
  }
}
