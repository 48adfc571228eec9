import { hasCode, isOutage, reworded, type StreamBusError } from '../errors.js';
import { KEY_PAGE_ENTRIES } from '../log/log.js';
import { assertRepeats, type Command, type StoredCommand } from '../publishing/command.js';
import type { Receipt } from '../publishing/receipt.js';
import { Repeated } from '../publishing/refusal.js';
import type { AggregateLoader, Folded } from './aggregate-loader.js';
import { type AppenderParts, type AppendTarget, appendTo } from './appender.js';
import type { MomentReader } from './ports.js';

/** The entry budget for the first pages of all of a call's keys. They are read in one step that blocks Redis. */
const FIRST_ENTRIES = 2 * KEY_PAGE_ENTRIES;

type Decision = Promise<readonly object[]>;

export interface TransactionParts extends AppenderParts {
  reader: MomentReader;
  /** Set if the sink checks the ID of each key's last entry, which makes it safe to start from cached states. */
  recalls?: boolean;
}

/** One call of `transact` or `execute`. */
export interface TransactionRequest extends AppendTarget {
  loads: readonly { loader: AggregateLoader; key: string }[];
  decide(states: readonly Folded[]): readonly object[] | Decision;
  command: Command | undefined;
  attempts: number;
  /** Whether `decide` may first see states that are out of date. */
  mayGuess: boolean;
}

/** Loads some keys, decides, and stores the events on condition that none of the keys has changed. */
export class Transaction {
  /** The keys that this call has tried to write or lost a race for. Other keys, which it only reads, can be shared. */
  readonly contested = new Set<string>();
  private losses = 0;
  /** The decision made from cached states, and the IDs of those states' last entries. */
  private guess: { ids: string; decision: Decision } | undefined;

  constructor(
    private readonly parts: TransactionParts,
    readonly request: TransactionRequest,
  ) {}

  /** Resolves to undefined if another writer changed a key first. The last attempt throws instead. */
  async attempt(): Promise<Receipt[] | undefined> {
    const recalled = this.losses === 0 ? this.recall() : undefined;
    const early = recalled && (await this.tryRecalled(recalled));
    if (early) return early;
    for (;;) {
      const { states, receipts } = await this.load();
      if (receipts) return receipts;
      const { guess } = this;
      this.guess = undefined;
      const decision = guess?.ids === idsOf(states) ? guess.decision : this.decide(states);
      const events = await decision.catch(() => undefined);
      if (!events?.length && !(await this.isLasting(states))) continue;
      try {
        return await this.append(await decision, states);
      } catch (error) {
        if (!events) throw error;
        // A concurrent call with the same command ID was stored first; the next load finds its receipts.
        if (error instanceof Repeated) continue;
        if (!hasCode(error, 'VERSION_CONFLICT')) throw error;
        return this.lose(error);
      }
    }
  }

  private async decide(states: readonly Folded[]): Decision {
    return this.request.decide(states);
  }

  /**
   * Whether what was read is durable, so that a result which stores nothing can rely on it. With `durability`, this
   * waits for confirmation and reads again, since a failover could still lose the entries.
   */
  private async isLasting(read: readonly Folded[] | StoredCommand): Promise<boolean> {
    const { reader, sink } = this.parts;
    const { topic, loads, command } = this.request;
    if (!(await sink.confirm?.(topic, loads[0]!.key))) return true;
    const keys = loads.map(({ key }, place) => ({ key, from: 'check' in read ? 1 : read[place]!.version }));
    const now = await reader.moment(topic, { keys, order: 'oldest-first', limit: 1, commandId: command?.id });
    if ('check' in read) return now.command?.events[0]!.id === read.events[0]!.id;
    return read.every(({ version, id }, place) => version === 0 || now.pages[place]!.entries[0]?.id === id);
  }

  /** The cached states, if every key has one. Never with a command ID: a repeat must be found before `decide` runs. */
  private recall(): Folded[] | undefined {
    const { loads, command, mayGuess } = this.request;
    if (command || !mayGuess || !loads.every(({ loader, key }) => loader.remembers(key))) return undefined;
    const states = loads.map(({ loader, key }) => loader.recall(key));
    return states.every((state) => state !== undefined) ? states : undefined;
  }

  /**
   * Decides from cached states. Only storing new events proves that they were current. Any other outcome is kept in
   * `guess`, and reused if the next load finds the same entries.
   */
  private async tryRecalled(states: Folded[]): Promise<Receipt[] | undefined> {
    const decision = this.decide(states);
    this.guess = { ids: idsOf(states), decision };
    let events: readonly object[] | undefined;
    try {
      const receipts = await this.append((events = await decision), states, true);
      return receipts[0]?.duplicate === false ? receipts : undefined;
    } catch (error) {
      // After an outage the events may have been stored, so do not decide again.
      if (events && isOutage(error)) throw error;
      return undefined;
    }
  }

  /**
   * Loads all the states as of one moment, so a refusal by `decide` needs no version check. For a repeated command,
   * returns the original receipts instead.
   */
  private async load(): Promise<{ states: Folded[]; receipts?: Receipt[] }> {
    const { reader } = this.parts;
    const { topic, keys, loads, command } = this.request;
    const bases = await Promise.all(loads.map(({ loader, key }) => loader.baseOf(key)));
    const { pages, command: first } = await reader.moment(topic, {
      keys: loads.map(({ key }, place) => ({ key, from: bases[place]?.version ?? 1 })),
      order: 'oldest-first',
      limit: Math.min(KEY_PAGE_ENTRIES, Math.ceil(FIRST_ENTRIES / loads.length)),
      commandId: command?.id,
    });
    if (!first) {
      const folds = loads.map(({ loader, key }, place) => loader.foldPages(key, bases[place], pages[place]!));
      return { states: await Promise.all(folds) };
    }
    if (!(await this.isLasting(first))) return this.load();
    assertRepeats(command!, keys, first);
    const { partition } = pages[0]!;
    const receipts = first.events.map(({ id, version }) => ({ id, topic, partition, version, duplicate: true }));
    return { states: [], receipts };
  }

  private async append(decided: readonly object[], states: readonly Folded[], unchecked = false): Promise<Receipt[]> {
    const { loads, command } = this.request;
    const expected = states.map(({ version, id }, place) => ({ key: loads[place]!.key, version, id }));
    const conditions = { expected, command, unchecked };
    const { events, receipts } = await appendTo(this.parts, this.request, decided, conditions, this.contested);
    if (!this.parts.recalls || receipts[0]?.duplicate !== false) return receipts;
    for (const [place, { history }] of states.entries()) {
      const { loader, key } = loads[place]!;
      const isOwn = (_: unknown, at: number) => events[at]!.key === key;
      if (history) loader.remember(key, history, events.filter(isOwn), receipts.filter(isOwn));
    }
    return receipts;
  }

  private lose(conflict: StreamBusError): undefined {
    const { attempts } = this.request;
    this.contested.add(conflict.key!);
    if (++this.losses < attempts) return undefined;
    if (attempts === 1) throw conflict;
    throw reworded(
      conflict,
      `Another write came first in all ${attempts} attempts, so this command stored nothing. ${conflict.message}`,
    );
  }
}

function idsOf(states: readonly Folded[]): string {
  return states.map(({ id }) => id).join();
}
