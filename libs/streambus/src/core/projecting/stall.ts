import type { StreamBusErrorCode } from '../errors.js';
import { HistoryTrimmed } from '../log/extent.js';
import type { ApplyFailure } from './stream-event.js';

/** Why a projection does not move. */
export interface Stall {
  /** What the `@Apply` threw, or what else is in the way. */
  message: string;
  /** `APPLY_FAILED` or `HISTORY_TRIMMED`. Absent if the cause is a failure of the store or of Redis. */
  code?: StreamBusErrorCode;
  stack?: string;
  /** The failing event, or the first missing one, as `topic[:partition]/id`. Pass it to `skip` to get past it. */
  event?: string;
  type?: string;
  key?: string;
  /** @internal Why the writer could not read the event, if it could not. A process of another build may be able to. */
  unreadable?: 'invalid' | 'newer-schema';
  /** How many attempts have failed since the projection last made progress. */
  attempts: number;
  /** When the projection last made progress, in epoch milliseconds. */
  since: number;
}

/** What a projection cannot get past by itself. */
export type Obstacle = ApplyFailure | HistoryTrimmed;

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
    ...(decoded.kind !== 'event' && { unreadable: decoded.kind === 'invalid' ? 'invalid' : 'newer-schema' }),
    ...obstacle.failure,
  };
}
