import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { z } from 'zod';
import { hasCode, StreamBusError } from '../../core/errors.js';
import { type AuditRecord, BEGUN, ENDED } from '../../core/reporting/audit.js';
import { describeFailure } from '../../core/reporting/failure.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { redisTime } from '../../redis/connection/time.js';
import { appendAudit } from '../../redis/control/audit-stream.js';
import { isoTime } from '../topics/entries.js';

export const MOST_EVENTS = 1_000;
export const actorSchema = z.strictObject({
  user: z.string().max(200).optional(),
  reason: z.string().max(1_000).optional(),
});

export type Change = Pick<AuditRecord, 'action' | 'target'> & Partial<Pick<AuditRecord, 'details'>>;
/** What a change has done so far. */
export type Effect = Pick<AuditRecord, 'count' | 'events'>;

/**
 * Runs an operator's change and records it in the audit log, once before and once after, so that a crash leaves a
 * record without an outcome. If `make` returns a number or a boolean, that is recorded as the count.
 */
export async function recorded<Result>(
  env: BusEnv,
  { action, target, details = {} }: Change,
  make: (effect: Effect) => Promise<Result>,
): Promise<Result> {
  const { user, reason, via = 'api' } = env.actor ?? {};
  const begun: AuditRecord = {
    id: randomBytes(6).toString('hex'),
    at: isoTime(Math.floor(await redisTime(env.redis))),
    user: user || null,
    reason: reason || null,
    via,
    host: hostname(),
    action,
    target,
    details,
    outcome: 'unknown',
  };
  await appendAudit(env, BEGUN, begun);

  const effect: Effect = {};
  const end = (outcome: Pick<AuditRecord, 'outcome' | 'error'>) =>
    appendAudit(env, ENDED, { ...begun, ...effect, ...outcome }).catch((error: unknown) =>
      env.logger.warn({ action, error: describeFailure(error).message }, 'The audit log lacks the outcome of a change'),
    );
  try {
    const result = await make(effect);
    if (typeof result === 'number' || typeof result === 'boolean') effect.count = Number(result);
    await end({ outcome: 'done' });
    return result;
  } catch (error) {
    const mayBeMade = hasCode(error, 'ARCHIVE_UNAVAILABLE', 'REDIS_UNAVAILABLE', 'TIMEOUT', 'CLOSED');
    await end({
      outcome: mayBeMade ? 'unknown' : 'failed',
      // Record only the code: the message may quote a payload.
      error: error instanceof StreamBusError ? error.code : 'FAILED',
    });
    throw error;
  }
}

/** Wraps `make` for `recorded`, where the count has to be taken from the result. */
export function counting<Result>(make: () => Promise<Result>, countOf: (result: Result) => number) {
  return async (effect: Effect) => {
    const result = await make();
    effect.count = countOf(result);
    return result;
  };
}
