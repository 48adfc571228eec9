import { type Balance, type Note, OPENING_PENCE } from '../history.js';
import type { Report } from './runs.js';
import type { SerialOrder } from './serial-order.js';

/** Judges each read of the projected balances, and what they are at the end. */
export class Balances {
  /** A job counts if it has ended and applied something. */
  readonly counts = { reads: 0, readsInRebuild: 0, readsInReplay: 0, rebuilds: 0, replays: 0 };
  /** By projection. */
  private readonly running = new Map<string, 'rebuild' | 'replay'>();

  constructor(
    private readonly order: SerialOrder,
    private readonly report: Report,
    private readonly readsUnconfirmed = false,
  ) {}

  add(note: Note): void {
    if (note.what === 'listed') this.listed(note);
    else if (note.what === 'job started') this.running.set(note.projection, note.kind);
    else if (note.what === 'job ended') {
      this.running.delete(note.projection);
      if (note.applied) this.counts[`${note.kind}s`]++;
    }
  }

  finish(byProjection: Record<string, Record<string, Balance>>): void {
    for (const [name, balances] of Object.entries(byProjection)) {
      for (const wallet of this.order.wallets) {
        const version = this.order.statesOf(wallet).length - 1;
        if (version > 0) this.compare(name, wallet, balances[wallet], version);
      }
    }
  }

  private listed({ projection, balances }: Note & { what: 'listed' }): void {
    this.counts.reads++;
    const job = this.running.get(projection);
    if (job) this.counts[job === 'rebuild' ? 'readsInRebuild' : 'readsInReplay']++;
    // A wallet without a document has what it began with.
    const gain = Object.values(balances).reduce((sum, { pence }) => sum + pence - OPENING_PENCE, 0);
    if (gain !== 0) this.report('sum', `the total of ${projection} is off by ${gain}: ${JSON.stringify(balances)}`);
    if (this.readsUnconfirmed) return;
    // An append that is applied twice leaves the total right. Fewer events than versions are a gap that awaits its replay.
    for (const [wallet, balance] of Object.entries(balances))
      if (balance.applied >= balance.newest) this.compare(projection, wallet, balance, balance.newest);
  }

  private compare(projection: string, wallet: string, found: Balance | undefined, version: number): void {
    const pence = this.order.statesOf(wallet)[version]?.value;
    if (found?.applied === version && found.pence === pence) return;
    const has = JSON.stringify(found);
    this.report('balance', `${projection} has ${has} for ${wallet}, which has ${pence} at version ${version}`);
  }
}
