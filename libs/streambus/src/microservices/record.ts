import { z } from 'zod';
import { parseOptions } from '../core/options.js';
import type { PublishOptions } from '../core/publishing/event-publisher.js';

/** The options of `StreamBusRecord`. */
export interface StreamBusRecordOptions extends Pick<PublishOptions, 'businessId' | 'meta' | 'occurredAt'> {
  /** Events of one key keep their order. */
  key?: string | number;
}

/** The values are checked by `emit`, as those of any publish are. */
const optionsSchema = z.strictObject({
  key: z.unknown().optional(),
  businessId: z.unknown().optional(),
  meta: z.unknown().optional(),
  occurredAt: z.unknown().optional(),
} satisfies Record<keyof StreamBusRecordOptions, z.ZodType>);

/** Pass one to `client.emit` in place of the data, to state its key or business ID. */
export class StreamBusRecord<Data = unknown> {
  constructor(
    /** What `@Payload()` gives. */
    readonly data: Data,
    /** The record's key, business ID and other options. */
    readonly options: StreamBusRecordOptions = {},
  ) {
    parseOptions(optionsSchema, options, 'StreamBusRecord');
  }
}
