import { AsyncResource } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';

const root = new AsyncResource('streambus');

/** Runs the application's code in an async context of its own: it inherits no store, and one that it enters ends with it. */
export function isolated<Result>(work: () => Result): Result {
  return root.runInAsyncScope(() => new AsyncResource('streambus-run').runInAsyncScope(work));
}

let turn: { since: number; ended: Promise<void> } | undefined;

/**
 * The end of this turn of the event loop, if the process has been starting handlers in it for `ms` already. Otherwise
 * undefined, and one more may start. Timers and replies, and so leases, get their time only between turns.
 */
export function overdueTurn(ms: number): Promise<void> | undefined {
  if (turn) return performance.now() - turn.since >= ms ? turn.ended : undefined;
  turn = { since: performance.now(), ended: nextTurn().then(() => (turn = undefined)) };
  return undefined;
}
