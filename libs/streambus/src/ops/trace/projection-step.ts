import { parseEventRef } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { Stream } from '../../redis/namespace/keys.js';
import type { ProjectionStatus } from '../projections/projection-status.js';
import { type Coverage, ProjectionAdmin } from '../projections/projection-admin.js';
import type { TraceStep } from './group-step.js';

const SETTLED = { applied: 'done', skipped: 'skipped', 'before-start': 'not-handled' } as const;

/** For each projection that reads the stream, its steps by entry ID. */
export async function projectionSteps(env: BusEnv, stream: Stream, ids: string[]): Promise<Map<string, TraceStep>[]> {
  const admin = new ProjectionAdmin(env);
  return Promise.all(
    (await admin.coverage(stream.name, ids)).map(async ({ projection: name, entries }) => {
      const status = entries.includes('pending') ? await admin.statusOf(name) : undefined;
      return new Map(
        ids.map((id, place): [string, TraceStep] => [
          id,
          { kind: 'projection', name, ...describe(entries[place]!, `${stream.name}/${id}`, status) },
        ]),
      );
    }),
  );
}

function describe(
  coverage: Coverage,
  ref: string,
  status: ProjectionStatus | undefined,
): Omit<TraceStep, 'kind' | 'name'> {
  if (coverage !== 'pending') return { state: SETTLED[coverage] };
  const stall = status?.error;
  if (stall?.event === ref) return { state: 'retrying', attempts: stall.attempts, error: stall.message };
  if (stall?.event) {
    return {
      state: 'waiting',
      behind: parseEventRef(stall.event)?.id,
      detail: `the projection is stalled on ${stall.event}`,
    };
  }
  if (stall) return { state: 'waiting', detail: 'the projection is stalled', error: stall.message };
  return { state: 'waiting', detail: status?.state === 'idle' ? 'no process holds the projection' : 'for its turn' };
}
