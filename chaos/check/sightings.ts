import type { Note } from '../history.js';
import type { Report } from './runs.js';

interface Stored {
  ids: Record<string, string[]>;
  wallets: Record<string, { command: string }[]>;
  /** There are replicas and no archive, so readers can see what a failover then takes back. */
  readsUnconfirmed?: boolean;
}

/**
 * Compares each receipt, and all that a reader has seen, with what is stored at the end. A publisher repeats a payment
 * until it is confirmed, so one that vanished may be there again, but with another ID.
 */
export class Sightings {
  /** How often a reader saw an unconfirmed payment that its publisher had to store again. */
  takenBack = 0;
  /** How many payments the live feeds have sent. */
  fed = 0;
  /** By wallet: the latest draw that the group with priorities has had. */
  private readonly audited = new Map<string, number>();
  /** By wallet: the highest version that a receipt or a load has given. */
  private readonly acknowledged = new Map<string, number>();
  /** By process: that version of the wallet when its load began. */
  private readonly floors = new Map<number, number>();
  /** By process and account: the last payment that its observer got, and the last that its feed sent. */
  private readonly observed = new Map<string, number>();

  constructor(
    private readonly outcome: Stored,
    private readonly report: Report,
  ) {}

  add(note: Note): void {
    if (note.what === 'confirmed')
      for (const [place, id] of note.ids.entries())
        this.compare('lost', 'a receipt', { account: note.accounts[place]!, n: note.n, id });
    else if (note.what === 'start') this.compare('vanished', 'audit', note);
    else if (note.what === 'saw') this.compare('vanished', note.reader, note);
    else if (note.what === 'observed' || note.what === 'fed') this.observe(note);
    else if (note.what === 'audited') this.audit(note);
    else if (note.what === 'drawn') this.drawn(note);
    else if (note.what === 'loading') this.floors.set(note.pid, this.acknowledged.get(note.wallet) ?? 0);
    else if (note.what === 'loaded') this.loaded(note);
  }

  finish(): void {
    for (const [wallet, version] of this.acknowledged)
      if ((this.audited.get(wallet) ?? 0) < version)
        this.report('lost', `audit never had draw ${version} of ${wallet}`);
  }

  private compare(promise: string, who: string, { account, n, id }: { account: string; n: number; id: string }): void {
    const stored = this.outcome.ids[account]?.[n - 1];
    const isRetry = stored !== undefined && parseInt(stored, 10) > parseInt(id, 10);
    if (isRetry && promise === 'vanished' && this.outcome.readsUnconfirmed) this.takenBack++;
    else if (stored !== id) this.report(promise, `${who} had ${account}/${n} as ${id}, and the stream has ${stored}`);
  }

  private observe(note: Note & { what: 'observed' | 'fed' }): void {
    const { what, pid, account, n } = note;
    const reader = `the ${what === 'fed' ? 'feed' : 'observer'} of process ${pid}`;
    if (what === 'fed') this.fed++;
    this.compare('vanished', reader, note);
    const before = this.observed.get(`${reader} ${account}`) ?? n - 1;
    if (n !== before + 1) this.report('observer', `${reader} got ${account}/${n} after ${before}`);
    this.observed.set(`${reader} ${account}`, n);
  }

  private audit({ wallet, n }: Note & { what: 'audited' }): void {
    const before = this.audited.get(wallet) ?? 0;
    if (n > before + 1) this.report('order', `audit had draw ${n} of ${wallet} after ${before}`);
    this.audited.set(wallet, Math.max(n, before));
  }

  private drawn({ wallet, command, version }: Note & { what: 'drawn' }): void {
    const stored = this.outcome.wallets[wallet]?.[version - 1]?.command;
    if (stored !== undefined && stored !== command)
      this.report('forked', `version ${version} of ${wallet} was confirmed to ${command}, and is ${stored}`);
    this.acknowledge(wallet, version);
  }

  private loaded({ pid, wallet, version, draws, last }: Note & { what: 'loaded' }): void {
    const floor = this.floors.get(pid)!;
    if (version < floor) this.report('stale', `a load of ${wallet} gave version ${version} after ${floor}`);
    if (draws !== version) this.report('aggregate', `a load of ${wallet} had ${draws} draws at version ${version}`);
    const stored = this.outcome.wallets[wallet]?.[version - 1]?.command;
    if (stored !== last)
      this.report('vanished', `a load had ${last} as version ${version} of ${wallet}, and the stream has ${stored}`);
    this.acknowledge(wallet, version);
  }

  private acknowledge(wallet: string, version: number): void {
    this.acknowledged.set(wallet, Math.max(version, this.acknowledged.get(wallet) ?? 0));
  }
}
