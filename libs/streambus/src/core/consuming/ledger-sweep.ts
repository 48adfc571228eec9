import { Loop } from '../background/loop.js';
import type { Env } from '../env.js';
import type { HandledEvent, TransactionalLedger } from './ledger.js';

const INTERVAL_MS = 60_000;
const BETWEEN_STEPS_MS = 20;

/** Removes the expired records of a ledger outside Redis. */
export function ledgerSweep(
  ledger: TransactionalLedger,
  scope: Pick<HandledEvent, 'namespace' | 'group'>,
  ttlMs: number,
  env: Env,
): Loop {
  const runOnce = async () => ((await ledger.sweep(scope, ttlMs)) ? BETWEEN_STEPS_MS : Math.min(INTERVAL_MS, ttlMs));
  return new Loop('Sweeping the ledger', runOnce, env);
}
