// The numbers in a step stand for these events. The same number gives the same event, so repeats come by themselves.
import type { Features } from './scenario.js';

/** One movement of money. */
export interface Move {
  /** Tells it from all others. */
  ref: string;
  wallet: string;
  pence: number;
  /** Its business ID, if it has one. */
  payment?: string;
  person: string;
  /** Personal. Null once it is erased. */
  memo?: string | null;
}

export const WALLETS = ['a', 'b:{1}', 'çé 😀'];
export const IMPORTED = ['old0', 'old1'];
export const ORDERS = ['o0', 'o1'];
export const EVERY_WALLET = [...WALLETS, ...IMPORTED, ...ORDERS];
export const PEOPLE = ['x', 'y'];
export const SHORT_MS = 150;

export const memoOf = (ref: string) => `memo of ${ref}`;

export function payment(n: number, { erasure }: Features): Move {
  const ref = `p${n}`;
  const memo = erasure !== 'none' && n % 4 < 2 && { memo: memoOf(ref) };
  return { ref, payment: ref, wallet: WALLETS[n % 3]!, pence: n + 1, person: PEOPLE[n % 2]!, ...memo };
}

export const changedPayment = (n: number, features: Features): Move => ({ ...payment(n, features), pence: n + 100 });

/** An append has one key: the payments of the first one's wallet, each once. */
export function appended(payments: number[], features: Features): Move[] {
  return [...new Set(payments)].filter((n) => n % 3 === payments[0]! % 3).map((n) => payment(n, features));
}

/** The group's first run of it fails. */
export const isFlaky = (ref: string) => /^p(3|10|17)$/.test(ref);
/** It fails for good, until an operator redrives it. */
export const isPoison = (ref: string) => /^p(5|8|12|19)$/.test(ref);

/** A command's ID, its input, and what it stores if the first wallet has the money. */
export function command({ do: kind, command: n, changed }: { do: string; command: number; changed: boolean }) {
  const id = `${kind}${n}`;
  const pence = 2 * n + 1 + Number(changed);
  const wallets = [...WALLETS, IMPORTED[0]!];
  const moves: Move[] = [{ ref: `${id} out`, wallet: wallets[n % 4]!, pence: -pence, person: 'nobody' }];
  if (kind === 'transfer') moves.push({ ref: `${id} in`, wallet: wallets[(n + 1) % 4]!, pence, person: 'nobody' });
  return { id, input: { pence }, moves };
}

/** Files 0 and 1 are a wallet's history, with versions. Files 2 and 3 have none, and both number their lines from 1. */
export function fileLines(file: number, count: number): { move: Move; version?: number; id?: number }[] {
  return Array.from({ length: count }, (_, line) => ({
    move: { ref: `f${file}.${line}`, wallet: IMPORTED[file] ?? WALLETS[line % 3]!, pence: 7, person: 'nobody' },
    ...(file < 2 ? { version: line + 1 } : { id: line + 1 }),
  }));
}

export const stalling = (place: number, wallet: string): Move => ({
  ref: `stall${place}`,
  payment: `stall${place}`,
  wallet,
  pence: 50,
  person: 'nobody',
});

/** What the saga publishes at an instance's end. It has no business ID, so only the saga keeps it from coming twice. */
export const outcome = (order: string, start: string, how: 'closed' | 'refunded'): Move => ({
  ref: `${start} ${how}`,
  wallet: order,
  pence: how === 'closed' ? 1 : -1,
  person: 'nobody',
});
