import { StreamBusError } from '../../core/errors.js';
import { oldestPlace } from '../../core/log/extent.js';
import { cursorOf, EMPTY_CHECKPOINT } from '../../core/projecting/checkpoint.js';
import type { RepairResult } from '../../core/projecting/jobs/job.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import { within } from '../../core/time/clock.js';
import { mayBeIn, parseEventRef } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { BusAdmin } from '../bus-admin.js';
import { readShownLease } from '../projections/projection-status.js';
import { readEntry } from '../topics/entries.js';

const PREVIEW_MS = 10_000;

/** How many events a skip would leave out of a stalled projection: all trimmed events, or the event's whole append. */
export async function planSkip(env: BusEnv, name: string, ref: string): Promise<{ events: number; trimmed: boolean }> {
  const record = await env.registry.find<ProjectionRecord>('projection', name);
  const { checkpoint = EMPTY_CHECKPOINT, stall } = await readShownLease(env, name, record);
  const parsed = parseEventRef(ref);
  const stream = parsed && (await env.topics.recordedStreams(record.topics)).find((each) => mayBeIn(parsed, each));
  if (!stream) return { events: 1, trimmed: false };
  if (stall?.code !== 'HISTORY_TRIMMED' || stall.event !== ref)
    return {
      events: (await readEntry({ ...env, reveals: false }, stream, parsed.id))?.append?.[1] ?? 1,
      trimmed: false,
    };
  const { passed } = oldestPlace(await env.log.extent(stream));
  return { events: Math.max(1, passed - cursorOf(checkpoint, stream.name).passed), trimmed: true };
}

/** A dry run of a repair that fails with `TIMEOUT` after 10 s, so that the page gets an answer. */
export function previewRepair({ env, projections }: BusAdmin, name: string, key: string): Promise<RepairResult> {
  const giveUp = new AbortController();
  return within(env.clock, PREVIEW_MS, projections.repair(name, key, { dryRun: true, signal: giveUp.signal }), () => {
    giveUp.abort();
    return new StreamBusError(
      'TIMEOUT',
      `The process that holds ${name} has not made the preview in ${PREVIEW_MS / 1_000} s, so it is cancelled. The projection's store or the archive may be down: see the Overview.`,
    );
  });
}
