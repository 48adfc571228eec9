import type { StreamBusErrorCode } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import { HistoryTrimmed } from '../log/extent.js';
import type { ApplyFailure } from './stream-event.js';

/** Why a projection does not move. */
export interface Stall {
  /** What the `@Apply` threw, or what else is in the way. */
  message: string;
  /** `APPLY_FAILED` or `HISTORY_TRIMMED`. Absent if the store or Redis fails it. */
  code?: StreamBusErrorCode;
  stack?: string;
  /** The event at fault, or the first one that is missing, as `topic[:partition]/id`. `skip` takes it. */
  event?: string;
  type?: string;
  key?: string;
  /** Failures since it last moved. */
  attempts: number;
  /** Epoch milliseconds. */
  since: number;
}

/** What a projection cannot get past by itself. */
export type Obstacle = ApplyFailure | HistoryTrimmed;

/** Whether the writer could not read the event. By its words, since a released writer's report has nothing else. */
export function isUnreadable({ message }: Stall): boolean {
  return isNewerSchema(message) || /^(Invalid \S+ event|The entry cannot be read as an event): /.test(message);
}

export function newerSchemaMessage(schema: number): string {
  return `it has schema ${schema}, which is newer than this process knows. Deploy the newer code.`;
}

export function isNewerSchema(message: string): boolean {
  return /^it has schema \d+, which is newer/.test(message);
}

export function describeObstacle(obstacle: Obstacle): Omit<Stall, 'attempts' | 'since'> {
  const { code } = obstacle;
  if (obstacle instanceof HistoryTrimmed) {
    const event = `${obstacle.stream}/${obstacle.id}`;
    return { code, event, message: `${obstacle.message} Skipping ${event} goes on with what is left.` };
  }
  const { stream, id, decoded } = obstacle.event;
  return {
    code,
    event: `${stream.name}/${id}`,
    type: decoded.type,
    key: decoded.key,
    ...describeFailure(obstacle.cause),
  };
}
