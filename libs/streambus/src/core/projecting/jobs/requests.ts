import { z } from 'zod';
import { quote } from '../../errors.js';
import { toKey } from '../../events/identifier.js';
import { invalidRange, parseRange } from '../../log/range.js';
import { callback, parseOptions } from '../../options.js';
import { MAX_ID } from '../../log/stream-id.js';
import { parseEventRef } from '../../topic.js';
import type { JobOptions, JobRequest, RebuildOptions, RepairOptions, ReplayOptions } from './job.js';

const rate = z.number().positive().optional();
const jobSchema = z.strictObject({
  signal: z.custom<AbortSignal>((value) => typeof (value as AbortSignal | null)?.aborted === 'boolean').optional(),
  onProgress: callback().optional(),
});
const rebuildSchema = jobSchema.extend({ from: z.unknown().optional(), rate });
const replaySchema = rebuildSchema.extend({
  to: z.unknown().optional(),
  dryRun: z.boolean().default(false),
  force: z.boolean().default(false),
});

/** Fails with `INVALID_RANGE` or `INVALID_CONFIG`. */
export function replayRequest(options: ReplayOptions): JobRequest {
  const { from, to, dryRun, force, rate: limit } = parseOptions(replaySchema, options, 'replay');
  const range = parseRange(from, to);
  if (force && range.to !== MAX_ID) {
    throw invalidRange('A forced replay runs to "+", or old values would stay over newer ones. Leave "to" out.');
  }
  return { kind: 'replay', ...range, dryRun, force, rate: limit };
}

export function rebuildRequest(options: RebuildOptions): JobRequest {
  const { from, rate: limit } = parseOptions(rebuildSchema, options, 'rebuild');
  if (from === undefined || from === 'oldest' || from === 'start') return { kind: 'rebuild', from, rate: limit };
  const range = parseRange(from);
  if (range.stream !== undefined || range.from === MAX_ID) {
    throw invalidRange('A rebuild begins at one point in every stream. Give "from" as an ID or a time.');
  }
  return { kind: 'rebuild', from: range.from, rate: limit };
}

export function rollbackRequest(options: JobOptions): JobRequest {
  parseOptions(jobSchema, options, 'rollback');
  return { kind: 'rollback' };
}

export function repairRequest({ key, ...options }: RepairOptions & { key: string | number }): JobRequest {
  const { dryRun } = parseOptions(jobSchema.extend({ dryRun: z.boolean().default(false) }), options, 'repair');
  return { kind: 'repair', key: toKey(key), dryRun };
}

export function skipRequest(event: string): JobRequest {
  if (parseEventRef(event)) return { kind: 'skip', event };
  throw invalidRange(`${quote(String(event))} names no event. Give its ID, or topic[:partition]/id.`);
}
