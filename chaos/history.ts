import { createReadStream, openSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';

/** A transfer, or a change of a wallet's freeze. */
export type Request = { from: string; to: string; pence: number } | { wallet: string; frozen: boolean };
/** By key: what a run of `decide` was given. The value is a wallet's pence, or whether a freeze is on. */
export type Seen = Record<string, { version: number; value: number | boolean }>;
/** How a call ended. After an outage it may or may not be stored. */
export type Answer =
  { id: string; version: number; duplicate: boolean }[] | 'refused' | 'ID taken' | 'outage' | 'failed';
/** A wallet's document in a projection: also how many events it has applied, and the highest version among them. */
export type Balance = Record<'pence' | 'applied' | 'newest', number>;

/** One thing that happened. A publisher's round `n` holds payment `n` of each of its accounts. */
export type Note =
  | { what: 'sending'; accounts: string[]; n: number }
  | { what: 'confirmed'; accounts: string[]; n: number; ids: string[] }
  | { what: 'drawn'; wallet: string; command: string; version: number }
  /** A process makes one load at a time. `last` is the command of the wallet's latest draw. */
  | { what: 'loading'; pid: number; wallet: string }
  | { what: 'loaded'; pid: number; wallet: string; version: number; draws: number; last?: string }
  /** A payment has reached a projection, or a group other than "audit". */
  | { what: 'saw'; reader: string; account: string; n: number; id: string }
  | { what: 'observed' | 'fed'; pid: number; account: string; n: number; id: string }
  | { what: 'audited'; wallet: string; n: number }
  | { what: 'heard'; pid: number; notice: number }
  | { what: 'scheduled' | 'cancelled' | 'perhaps cancelled'; reminder: number }
  /** Each repeat of a command is a call of its own. */
  | { what: 'calling'; call: string; command?: string; request: Request }
  | { what: 'deciding'; call: string; saw: Seen }
  | { what: 'answered'; call: string; answer: Answer }
  | { what: 'listed'; projection: string; balances: Record<string, Balance> }
  /** One that has failed ends without `applied`. */
  | { what: 'job started' | 'job ended'; projection: string; kind: 'rebuild' | 'replay'; applied?: number }
  /** With an error that no outage explains. */
  | { what: 'failed'; call: string; error: string }
  /** For whoever reads the history of a failed run. */
  | { what: 'fault'; name: string; at: number }
  | { what: 'logged'; line: object }
  | { what: 'start'; account: string; n: number; id: string; attempt: number }
  | { what: 'end' | 'fail'; account: string; n: number }
  | { what: 'reclaimed'; id: string; fromPid: number }
  | { what: 'stopping'; pid: number }
  /** A call of the group that has a rate limit. */
  | { what: 'batch'; at: number }
  /** Redis has lost data so many `times`, between `from` and `to`. */
  | { what: 'loss'; from: number; to: number; times: number }
  | { what: 'erasing'; customer: string }
  | { what: 'erased'; customer: string; at: number }
  /** A pod has read a customer's personal field, in a call that began at `since`. */
  | { what: 'read'; customer: string; since: number; hidden: boolean }
  /** From a fault that is not a graceful stop, until all have recovered from it. */
  | { what: 'violence' | 'calm' };

/** Every process appends to one file, at once and a whole line at a time. So its order is true, and SIGKILL loses no note. */
export function historyWriter(file: string): (note: Note) => void {
  const descriptor = openSync(file, 'a');
  return (note) => writeSync(descriptor, `${JSON.stringify(note)}\n`);
}

export async function* readHistory(file: string): AsyncGenerator<Note> {
  for await (const line of createInterface({ input: createReadStream(file) })) yield JSON.parse(line) as Note;
}

/** From an order's charge to its deadline. Short enough to race with shipping whenever a fault strikes. */
export const SHIPPING_MS = 3_000;
/** What `'batch'` notes must keep to. */
export const BATCH_LIMIT = { max: 60, per: 1_000 };

/** What each wallet of the transfers has before its first event. */
export const OPENING_PENCE = 10;
export const freezeOf = (wallet: string) => `freeze:${wallet}`;
export const isFreeze = (key: string) => key.startsWith(freezeOf(''));
