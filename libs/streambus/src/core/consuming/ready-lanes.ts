/** A queue of lanes whose first entry may start. */
export class ReadyLanes<Lane> {
  private lanes: Lane[] = [];
  private next = 0;

  get first(): Lane | undefined {
    return this.lanes[this.next];
  }

  get all(): Lane[] {
    return this.lanes.slice(this.next);
  }

  push(lane: Lane): void {
    this.lanes.push(lane);
  }

  /** Only while there is a `first`. */
  shift(): Lane {
    const lane = this.lanes[this.next++]!;
    if (this.next * 2 >= this.lanes.length) [this.lanes, this.next] = [this.all, 0];
    return lane;
  }

  /** Filters the queue, calling `stays` once per lane, in order. */
  keep(stays: (lane: Lane) => boolean): void {
    this.lanes = this.all.filter(stays);
    this.next = 0;
  }
}
