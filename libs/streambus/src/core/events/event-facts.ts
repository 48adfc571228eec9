import type { DecodedEvent } from './decode.js';
import type { EventMeta } from './entry.js';
import { type EventTimes, occurredAtOf, recordedAtOf } from './time.js';

/** The facts about a stored event that handler contexts and projection contexts share. */
export class EventFacts implements EventTimes {
  readonly type: string;
  readonly key: string | undefined;
  readonly version: number | undefined;
  readonly businessId: string | undefined;
  readonly meta: EventMeta;

  constructor(
    readonly id: string,
    readonly topic: string,
    readonly partition: number,
    event: Pick<DecodedEvent, 'type' | 'key' | 'version' | 'businessId' | 'meta'>,
  ) {
    this.type = event.type;
    this.key = event.key;
    this.version = event.version;
    this.businessId = event.businessId;
    this.meta = event.meta;
  }

  get recordedAt(): Date {
    return recordedAtOf(this.id);
  }

  get occurredAt(): Date {
    return occurredAtOf(this.id, this.meta);
  }
}
