import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { configError } from '../errors.js';
import {
  callback,
  type Duration,
  duration,
  durationOrForever,
  name,
  parseOptions,
  positiveDuration,
  timerDuration,
  topicName,
} from '../options.js';
import { isStoreSource, type StoreSource } from '../store-source.js';
import { parseId } from '../log/stream-id.js';
import type { UserValue } from '../events/event-type.js';
import type { HandlerContext } from './handler-context.js';
import type { TransactionalLedger } from './ledger.js';

type TenantOf = (event: UserValue, ctx: HandlerContext) => string | number | undefined | null;

/** The options of `@ConsumerGroup`. */
export interface ConsumerGroupOptions {
  /** The group's original name, if you have renamed it. Its position, ledger and dead letters stay under that name. */
  formerly?: string;
  /** Handlers running at once in this process. Default 16. */
  concurrency?: number;
  /** `'none'` lets one key's events overlap. Default `'key'`. */
  order?: 'key' | 'none';
  /**
   * Where a new group begins: `'start'`, `'now'`, the first stream ID to handle, or `'oldest'` for whatever retention
   * has left. Default `'start'`; required if the topic has events over a day old.
   */
  from?: 'start' | 'oldest' | 'now' | `${number}-${number}` | (string & {});
  /** `attempts` (10) counts the first run. The wait doubles from `delay` (`'1s'`) to `maxDelay` (`'5m'`), with jitter. */
  retry?: {
    attempts?: number;
    /** In place of `attempts`: how long after its first failure an event is still retried. */
    for?: Duration;
    delay?: Duration;
    maxDelay?: Duration;
  };
  /**
   * At most `max` handler runs start in any window of `per`, across all pods. `by` gives each key its own limit, or
   * each tenant that your function returns. Events without a key or tenant share one limit. Default: no limit.
   */
  rateLimit?: { max: number; per: Duration; by?: 'group' | 'key' | TenantOf };
  /**
   * A circuit breaker: stops the group after `failures` (default 5) in a row, then tries one event every `probeEvery`
   * (default `'30s'`) until one succeeds. Default: off.
   */
  breaker?: boolean | { failures?: number; probeEvery?: Duration };
  /** Whether a key's later events wait for its dead letter to be redriven or skipped (the default), or pass it. */
  onDead?: 'hold' | 'continue';
  /** How long a process may be silent before other pods take its events. Renewed automatically. Default `'30s'`. */
  lease?: Duration;
  /**
   * How long a handler may run before `ctx.signal` aborts and the attempt counts as failed. The key's next event still
   * waits until the handler returns or throws. Default: none.
   */
  timeout?: Duration;
  /** `'at-most-once'` acknowledges before the handler runs: no retries, no order across pods, no recovery. Default `'at-least-once'`. */
  delivery?: 'at-least-once' | 'at-most-once';
  /** Remembers completed business IDs, by topic and type, for `ttl` (`'7d'`, or `'forever'`), in Redis or in `store`. `false` turns it off. */
  ledger?: false | { ttl?: Duration; store?: StoreSource<TransactionalLedger> };
  /**
   * Shares the concurrency among topics by weight (default 1). With `strict`, the topic with the highest weight that
   * has work gets all of it.
   */
  priority?: { weights: Record<string, number>; strict?: boolean };
}

export type GroupOptions = ReturnType<typeof withDefaults>;
export type RateLimit = NonNullable<GroupOptions['rateLimit']>;
export type BreakerOptions = NonNullable<GroupOptions['breaker']>;

const statedSchema = z
  .strictObject({
    formerly: name,
    concurrency: z.int().min(1).max(2_000),
    order: z.enum(['key', 'none']),
    from: z
      .string()
      .refine((from) => ['start', 'oldest', 'now'].includes(from) || parseId(from), {
        error: 'expected "start", "oldest", "now" or a stream ID',
      })
      .transform((from) => parseId(from) ?? from),
    retry: z
      .strictObject({ attempts: z.int().min(1), delay: duration, maxDelay: duration, for: positiveDuration })
      .partial()
      .refine((retry) => retry.attempts === undefined || retry.for === undefined, {
        error: 'expected "attempts" or "for", not both',
      }),
    rateLimit: z.strictObject({
      max: z.int().min(1).max(100_000),
      per: positiveDuration,
      by: z
        .union([z.enum(['group', 'key']), callback<TenantOf>()], { error: "expected 'group', 'key' or a function" })
        .default('group'),
    }),
    breaker: z.preprocess(
      (given) => (given === true ? {} : given === false ? undefined : given),
      z.strictObject({ failures: z.int().min(2).default(5), probeEvery: positiveDuration.default(30_000) }).optional(),
    ),
    onDead: z.enum(['hold', 'continue']),
    lease: timerDuration.refine((ms) => ms >= 20, { error: 'expected at least 20 ms' }),
    timeout: timerDuration.refine((ms) => ms > 0, { error: 'expected a duration above zero' }),
    delivery: z.enum(['at-least-once', 'at-most-once']),
    ledger: z.union(
      [
        z.literal(false),
        z
          .strictObject({
            ttl: durationOrForever,
            store: z.custom<StoreSource<TransactionalLedger>>(isStoreSource, { error: 'expected postgresLedger(...)' }),
          })
          .partial(),
      ],
      { error: 'expected false or { ttl, store }' },
    ),
    priority: z.strictObject({ weights: z.record(topicName, z.number().positive()), strict: z.boolean().optional() }),
  })
  .partial();

type Stated = z.output<typeof statedSchema>;

export function isGroupOption(option: string): boolean {
  return Object.hasOwn(statedSchema.shape, option);
}

/** The options of a group, from what each of its classes states. Fails with `INVALID_CONFIG` if they disagree. */
export function parseGroupOptions(
  group: string,
  classes: readonly { className: string; options: unknown }[],
): GroupOptions {
  const stated: Stated = {};
  const statedBy = new Map<string, string>();
  for (const { className, options } of classes) {
    for (const [option, value] of Object.entries(
      parseOptions(statedSchema, options, `@ConsumerGroup on ${className}`),
    )) {
      if (value === undefined) continue;
      if (statedBy.has(option) && !agree(stated[option as keyof Stated], value)) {
        const message = `${statedBy.get(option)} and ${className} are both group "${group}" but disagree on "${option}". Give them the same options, or different names.`;
        throw configError('bad-wiring', message);
      }
      statedBy.set(option, className);
      Object.assign(stated, { [option]: value });
    }
  }
  const unworkable = stated.delivery === 'at-most-once' ? needingAcknowledgement(stated) : undefined;
  if (unworkable) {
    const message = `@ConsumerGroup on ${statedBy.get('delivery')}: option "${unworkable}" cannot work with delivery 'at-most-once', which never runs an event again. Remove one of them.`;
    throw configError('bad-option', message);
  }
  if (stated.breaker && stated.retry?.attempts === 1) {
    const message = `@ConsumerGroup on ${statedBy.get('breaker')}: option "breaker" cannot work with "retry.attempts" of 1, which makes dead letters before it opens. Allow more attempts.`;
    throw configError('bad-option', message);
  }
  return withDefaults(stated);
}

// Two calls of postgresLedger(...) give two objects, so only the presence of a store is compared. Functions go by their text.
function agree(a: unknown, b: unknown): boolean {
  const comparable = (value: unknown) =>
    JSON.parse(
      JSON.stringify(value, (name, inner: unknown) =>
        name === 'store' ? !!inner : typeof inner === 'function' ? String(inner) : inner,
      ),
    ) as unknown;
  return isDeepStrictEqual(comparable(a), comparable(b));
}

function needingAcknowledgement({ retry, onDead, ledger, rateLimit, breaker }: Stated): string | undefined {
  if (retry && retry.attempts !== 1) return 'retry';
  if (onDead) return 'onDead';
  if (rateLimit) return 'rateLimit';
  if (breaker) return 'breaker';
  return ledger && ledger.store ? 'ledger.store' : undefined;
}

function withDefaults({ retry = {}, ledger = {}, rateLimit, breaker, ...stated }: Stated) {
  const delayMs = retry.delay ?? Math.min(1_000, retry.maxDelay ?? Infinity);
  return {
    formerly: stated.formerly,
    concurrency: stated.concurrency ?? 16,
    order: stated.order ?? 'key',
    /** `'start'`, `'oldest'`, `'now'` or a full ID. */
    from: stated.from,
    /** With `forMs`, `attempts` only bounds how often an event may kill its process. */
    retry: {
      attempts: retry.attempts ?? 10,
      delayMs,
      maxDelayMs: retry.maxDelay ?? Math.max(300_000, delayMs),
      ...(retry.for && { forMs: retry.for }),
    },
    rateLimit: rateLimit && { max: rateLimit.max, perMs: rateLimit.per, by: rateLimit.by },
    breaker: breaker && { failures: breaker.failures, probeMs: breaker.probeEvery },
    onDead: stated.onDead ?? 'hold',
    leaseMs: stated.lease ?? 30_000,
    timeoutMs: stated.timeout,
    delivery: stated.delivery ?? 'at-least-once',
    ledger: ledger && { ttlMs: ledger.ttl ?? 7 * 24 * 3_600_000, store: ledger.store },
    priority: stated.priority,
  };
}
