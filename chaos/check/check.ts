import { type Balance, BATCH_LIMIT, SHIPPING_MS, type Note } from '../history.js';
import { Balances } from './balances.js';
import { Erasures } from './erasures.js';
import { Errands, type ErrandsDone } from './errands.js';
import { type Report, Runs } from './runs.js';
import { SerialOrder, type TransferEntry } from './serial-order.js';
import { Sightings } from './sightings.js';
import { Transfers } from './transfers.js';

/** What the stores hold after a run. */
export interface Outcome {
  /** By account: its payments in the stream, and their effects in Postgres, each in order. */
  stored: Record<string, number[]>;
  effects?: Record<string, number[]>;
  /** Likewise, from the group with batches. */
  shipped?: Record<string, number[]>;
  /** By account: the entry ID of each payment. */
  ids: Record<string, string[]>;
  /** Entries that Redis has and the archive lacks. */
  uncommitted: string[];
  errands?: ErrandsDone;
  /** By order: what the checkout saga has published. */
  decisions?: Record<string, string[]>;
  /** By `<type> <order>`: when the saga's events were stored. */
  storedAt?: Record<string, number>;
  /** By key, in the order of the entries. */
  versions: Record<string, number[]>;
  /** By projection, then by account. */
  totals: Record<string, Record<string, number>>;
  wallets: Record<string, { command: string; n: number }[]>;
  /** The stream of the transfers, in order. */
  transfers: TransferEntry[];
  /** A failover can lose an append that has no receipt yet, after a projection has applied it. */
  readsUnconfirmed?: boolean;
  /** By projection, then by wallet. */
  balances: Record<string, Record<string, Balance>>;
  groups: Record<string, { settled: number; left: Record<string, number> }>;
}

export interface Verdict {
  events: number;
  /** Runs of an event that had already succeeded, which at-least-once delivery allows after a crash. */
  repeatedRuns: number;
  /** Sightings of unconfirmed payments that a failover took back, which only an archive rules out. */
  takenBack: number;
  /** Those that a pod has seen take effect. */
  erasures: number;
  checkouts?: { shipped: number; refunded: number };
  /** How many events each has published. */
  errands?: { schedules: number; recurring: number; outbox: number; imports: number };
  /** How many broadcasts the pods have heard, and how many payments their live feeds have sent. */
  pushed?: { broadcasts: number; feeds: number };
  transfers: Transfers['counts'];
  balances: Balances['counts'];
  violations: { promise: string; detail: string }[];
}

/** Judges a run from its history and its outcome. It uses none of the library's code. */
export async function check(history: AsyncIterable<Note> | Iterable<Note>, outcome: Outcome): Promise<Verdict> {
  const violations: Verdict['violations'] = [];
  const report: Report = (promise, detail) => violations.push({ promise, detail });
  const [runs, erasures] = [new Runs(report), new Erasures(report)];
  const [sightings, errands] = [new Sightings(outcome, report), new Errands(report)];
  const order = new SerialOrder(outcome.transfers);
  const [transfers, balances] = [new Transfers(order, report), new Balances(order, report, outcome.readsUnconfirmed)];
  const confirmed = new Map<string, number>();
  const drawn: (Note & { what: 'drawn' })[] = [];
  const batches: number[] = [];
  const losses: Loss[] = [];
  const heard = new Set<string>();
  for await (const note of history) {
    if (note.what === 'batch') batches.push(note.at);
    if (note.what === 'loss') losses.push(note);
    runs.add(note);
    erasures.add(note);
    sightings.add(note);
    errands.add(note);
    transfers.add(note);
    balances.add(note);
    if (note.what === 'failed') report('error', `${note.call} failed with ${note.error}`);
    if (note.what === 'confirmed') for (const account of note.accounts) confirmed.set(account, note.n);
    if (note.what === 'drawn') drawn.push(note);
    if (note.what === 'heard') {
      const hearing = `process ${note.pid} heard broadcast ${note.notice}`;
      if (heard.has(hearing)) report('doubled', `${hearing} twice`);
      heard.add(hearing);
    }
  }
  runs.finish();
  sightings.finish();
  transfers.finish();
  balances.finish(outcome.balances);
  checkLimit(batches, losses, report);
  if (outcome.errands) errands.finish(outcome.errands);
  for (const entry of outcome.uncommitted) report('uncommitted', `Redis has ${entry}, which the archive lacks`);

  let events = 0;
  for (const [account, count] of confirmed) {
    events += count;
    checkSequence(`the stream's ${account}`, outcome.stored[account], count, report);
    if (outcome.effects) checkSequence(`the effects of ${account}`, outcome.effects[account], count, report);
    if (outcome.shipped) checkSequence(`the batches of ${account}`, outcome.shipped[account], count, report);
    if (runs.ended.get(account) !== count) report('lost', `audit never finished ${account}/${count}`);
    for (const [name, totals] of Object.entries(outcome.totals)) {
      const exact = (count * (count + 1)) / 2;
      if (totals[account] !== exact) report('totals', `${name} has ${totals[account]} for ${account}, not ${exact}`);
    }
  }
  for (const [name, { settled, left }] of Object.entries(outcome.groups)) {
    if (settled !== events) report('settled', `${name} settled ${settled} of ${events} events`);
    for (const [what, count] of Object.entries(left)) if (count > 0) report('stuck', `${name} has ${count} ${what}`);
  }
  for (const [key, versions] of Object.entries(outcome.versions)) {
    const place = versions.findIndex((version, before) => version !== before + 1);
    if (place >= 0) report('forked', `${key} has version ${versions[place]} in place ${place + 1}`);
  }
  checkWallets(outcome.wallets, drawn, report);
  const checkouts = outcome.decisions && checkCheckouts(outcome.decisions, outcome.storedAt, report);
  return {
    events,
    repeatedRuns: runs.repeated,
    takenBack: sightings.takenBack,
    erasures: erasures.seen,
    ...(checkouts && { checkouts }),
    ...(outcome.errands && {
      errands: countsOf(outcome.errands),
      pushed: { broadcasts: heard.size, feeds: sightings.fed },
    }),
    transfers: transfers.counts,
    balances: balances.counts,
    violations,
  };
}

function countsOf({ reminders, ticks, letters, imports }: ErrandsDone): Verdict['errands'] {
  return {
    schedules: reminders.length,
    recurring: ticks.dueAt.length,
    outbox: letters.published.length,
    imports: Object.keys(imports).length,
  };
}

function checkCheckouts(
  decisions: Record<string, string[]>,
  storedAt: Outcome['storedAt'] = {},
  report: Report,
): Verdict['checkouts'] {
  const ends = { shipped: 0, refunded: 0 };
  for (const [order, types] of Object.entries(decisions)) {
    const tookMs = (storedAt[`shipped ${order}`] ?? Infinity) - (storedAt[`charged ${order}`] ?? 0);
    const [end, last] = tookMs < SHIPPING_MS ? (['shipped', 'close'] as const) : (['refunded', 'refund'] as const);
    if (types.join() === `charge,ship,${last}`) ends[end]++;
    else
      report(
        'saga',
        `${order} was shipped ${tookMs} ms after its charge, and has had ${types.join(', ') || 'nothing'}`,
      );
  }
  return ends;
}

type Loss = Note & { what: 'loss' };

/** The limit is counted in Redis, so each loss within a window allows `max` more runs in it. */
function checkLimit(starts: number[], losses: Loss[], report: Report): void {
  const { max, per } = BATCH_LIMIT;
  starts.sort((a, b) => a - b);
  const over = starts.find((first, place) => {
    // The clock has whole milliseconds.
    for (let resets = 0, last; (last = starts[place + max * (resets + 1)] ?? Infinity) - first < per - 1; resets++)
      if (lossesBetween(losses, first, last) <= resets) return true;
    return false;
  });
  if (over !== undefined) report('limit', `over ${max} batches started within ${per} ms of ${over}`);
}

function lossesBetween(losses: Loss[], first: number, last: number): number {
  return losses.reduce((sum, { from, to, times }) => sum + (first <= to && from <= last ? times : 0), 0);
}

/** It must be 1 to `count`, once each and in order. */
function checkSequence(subject: string, found: number[] = [], count: number, report: Report): void {
  const distinct = new Set(found);
  const misplaced = found.findIndex((n, place) => n !== place + 1);
  if (distinct.size < found.length) report('doubled', `${subject} repeats ${found.length - distinct.size}`);
  else if (found.length < count) report('lost', `${subject} has ${found.length} of ${count}`);
  else if (misplaced >= 0) report('order', `${subject} has ${found[misplaced]} in place ${misplaced + 1}`);
}

/** Each draw was decided from all the draws before it, so it bears its own place. */
function checkWallets(wallets: Outcome['wallets'], drawn: { wallet: string; command: string }[], report: Report): void {
  const stored = new Set<string>();
  for (const [wallet, draws] of Object.entries(wallets)) {
    for (const [place, { command, n }] of draws.entries()) {
      if (n !== place + 1) report('aggregate', `${wallet} has draw ${n} in place ${place + 1}`);
      if (stored.has(command)) report('doubled', `${wallet} has command ${command} twice`);
      stored.add(command);
    }
  }
  for (const { wallet, command } of drawn) if (!stored.has(command)) report('lost', `${wallet} lacks ${command}`);
}
