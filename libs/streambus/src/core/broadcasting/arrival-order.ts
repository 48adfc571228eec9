/** Keeps a broadcast behind the earlier ones of its topic, which may still be waiting for a key to decrypt them. */
export class ArrivalOrder {
  private last: Promise<unknown> = Promise.resolve();

  /** Settles as `preparing` does, but not before all that was given earlier. */
  inTurn<Value>(preparing: Promise<Value>): Promise<Value> {
    const turn = Promise.allSettled([this.last, preparing]).then(() => preparing);
    // Without the value, which can be personal data.
    this.last = Promise.allSettled([turn]).then(() => {});
    return turn;
  }
}
