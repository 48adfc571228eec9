import type { PublishOptions } from '../core/publishing/event-publisher.js';

/** What a record can state beside its data. */
export interface StreamBusRecordOptions extends Pick<PublishOptions, 'businessId' | 'meta' | 'occurredAt'> {
  /** Events of one key keep their order. */
  key?: string | number;
}

/** Pass one to `client.emit` in place of the data, to state its key or business ID. */
export class StreamBusRecord<Data = unknown> {
  constructor(
    /** What `@Payload()` gives. */
    readonly data: Data,
    /** As stated. */
    readonly options: StreamBusRecordOptions = {},
  ) {}
}
