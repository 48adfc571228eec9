import { hash } from 'node:crypto';
import type { EventSink } from '../publishing/ports.js';
import type { Schedules } from '../scheduling/schedule.js';
import type { Topic } from '../topic.js';
import { deadlineSchedule, type HistoryEntry, sagaTopic, type Step } from './history.js';

/** Lists a saga's open instances, and keeps retention off their history. */
export interface OpenInstances {
  add(saga: string, id: string, startedMs: number): Promise<void>;
  /** An `add` of the same start that comes later has no effect. */
  remove(saga: string, id: string, startedMs: number): Promise<void>;
  has(saga: string, id: string): Promise<boolean>;
}

export interface EffectParts {
  sink: EventSink;
  schedules: Pick<Schedules, 'addWithinStream'>;
  open: OpenInstances;
  /** For a topic that the saga reads. */
  topicOf: (name: string) => Topic;
}

/** Carries out a stored step. It can be done again, at once or after a crash, and nothing happens twice. */
export async function carryOut(
  { sink, schedules, open, topicOf }: EffectParts,
  saga: string,
  id: string,
  { payload: step, meta, id: entryId }: Pick<HistoryEntry<Step>, 'payload' | 'meta' | 'id'>,
): Promise<void> {
  const forMs = topicOf(sagaTopic(saga)).dedupMs;
  const mark = hash('sha256', JSON.stringify([saga, id, entryId]), 'base64url').slice(0, 22);
  const events = step.published.map((event, place) => ({ ...event, once: { token: `step ${mark} ${place}`, forMs } }));
  const changes = [
    ...step.cancelled.map((deadline) => ({ ...deadlineSchedule(saga, id, deadline, meta), due: undefined })),
    ...step.deadlines
      .filter(({ setAt }) => setAt === step.cause)
      .map((deadline) => deadlineSchedule(saga, id, deadline, meta)),
  ];
  await Promise.all([
    sink.append(events),
    schedules.addWithinStream(changes),
    step.first && !step.ended && open.add(saga, id, step.startedMs),
  ]);
  if (step.ended && !step.first) await open.remove(saga, id, step.startedMs);
}
