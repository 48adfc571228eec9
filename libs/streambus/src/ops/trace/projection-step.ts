import { parseEventRef } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { Stream } from '../../redis/namespace/keys.js';
import { type ProjectionStatus, readShownLease, readStatus } from '../projections/projection-status.js';
import { contains } from '../../core/log/intervals.js';
import { compareIds } from '../../core/log/stream-id.js';
import { type Cursor, cursorOf, EMPTY_CHECKPOINT, isSkipped } from '../../core/projecting/checkpoint.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import type { TraceStep } from './group-step.js';

type Progress = Omit<TraceStep, 'kind' | 'name'>;

/** For each projection that reads the stream, its steps by entry ID. */
export async function projectionSteps(env: BusEnv, stream: Stream, ids: string[]): Promise<Map<string, TraceStep>[]> {
  const records = await env.registry.list<ProjectionRecord>('projection');
  const readers = [...records].filter(([, { topics }]) => topics.includes(stream.topic.name));
  return Promise.all(
    readers.map(async ([name, record]) => {
      const { checkpoint = EMPTY_CHECKPOINT } = await readShownLease(env, name, record);
      const cursor = cursorOf(checkpoint, stream.name);
      const status = ids.every((id) => passed(cursor, id)) ? undefined : await readStatus(env, name, record);
      const progressOf = (id: string) => passed(cursor, id) ?? pending(`${stream.name}/${id}`, status);
      return new Map(ids.map((id): [string, TraceStep] => [id, { kind: 'projection', name, ...progressOf(id) }]));
    }),
  );
}

/** Undefined if the projection has yet to reach the entry. One before its `from` is not handled until a replay. */
function passed(cursor: Cursor, id: string): Progress | undefined {
  if (contains(cursor.covered, id)) return { state: 'done' };
  if (isSkipped(cursor, id)) return { state: 'skipped' };
  return compareIds(id, cursor.start) <= 0 ? { state: 'not-handled' } : undefined;
}

function pending(ref: string, status: ProjectionStatus | undefined): Progress {
  const stall = status?.error;
  if (stall?.event === ref) return { state: 'retrying', attempts: stall.attempts, error: stall.message };
  if (stall?.event) {
    return {
      state: 'waiting',
      behind: parseEventRef(stall.event)?.id,
      blocker: { ref: stall.event, type: stall.type ?? null, businessId: null, error: stall.message },
      detail: `the projection is stalled on ${stall.event}`,
    };
  }
  if (stall) return { state: 'waiting', detail: 'the projection is stalled', error: stall.message };
  return { state: 'waiting', detail: status?.state === 'idle' ? 'no process holds the projection' : 'for its turn' };
}
