import { AsyncResource } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';

const root = new AsyncResource('streambus');

/** Runs application code in its own async context: no `AsyncLocalStorage` store leaks into it or out of it. */
export function isolated<Result>(work: () => Result): Result {
  return root.runInAsyncScope(() => new AsyncResource('streambus-run').runInAsyncScope(work));
}

let turn: { since: number; ended: Promise<void> } | undefined;

/**
 * If this event-loop turn has been starting handlers for `ms` already, returns a promise for its end; otherwise one
 * more may start. Timers and Redis replies, and so lease renewals, are processed only between turns.
 */
export function overdueTurn(ms: number): Promise<void> | undefined {
  if (turn) return performance.now() - turn.since >= ms ? turn.ended : undefined;
  turn = { since: performance.now(), ended: nextTurn().then(() => (turn = undefined)) };
  return undefined;
}
