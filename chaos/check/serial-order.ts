import { isFreeze, OPENING_PENCE, type Seen } from '../history.js';

/** An entry of the transfers' stream: one side of a transfer, or a change of a freeze. */
export interface TransferEntry {
  id: string;
  key: string;
  version: number;
  call: string;
  pence?: number;
  frozen?: boolean;
}

type Value = Seen[string]['value'];

/** The stream as a list of appends, and each key's states along it. Place `n` is the moment after `n` appends. */
export class SerialOrder {
  /** Neighbouring entries of one call are one append. */
  readonly appends: { call: string; entries: TransferEntry[] }[] = [];
  /** By key and version: the value, and the first place that has it. */
  private readonly states = new Map<string, { value: Value; since: number }[]>();

  constructor(entries: TransferEntry[]) {
    for (const entry of entries) {
      if (this.appends.at(-1)?.call !== entry.call) this.appends.push({ call: entry.call, entries: [] });
      this.appends.at(-1)!.entries.push(entry);
      const states = this.statesOf(entry.key);
      const value = entry.frozen ?? Number(states.at(-1)!.value) + entry.pence!;
      states.push({ value, since: this.appends.length });
    }
  }

  get wallets(): string[] {
    return [...this.states.keys()].filter((key) => !isFreeze(key));
  }

  /** By version, from 0. */
  statesOf(key: string): { value: Value; since: number }[] {
    if (!this.states.has(key)) this.states.set(key, [{ value: isFreeze(key) ? false : OPENING_PENCE, since: 0 }]);
    return this.states.get(key)!;
  }

  /** The places at which all these keys had these versions and values. There are none if `first` is past `last`. */
  placesOf(saw: Seen): { first: number; last: number } {
    let [first, last] = [0, this.appends.length];
    for (const [key, { version, value }] of Object.entries(saw)) {
      const { [version]: state, [version + 1]: next } = this.statesOf(key);
      first = Math.max(first, state?.value === value ? state.since : Infinity);
      if (next) last = Math.min(last, next.since - 1);
    }
    return { first, last };
  }
}
