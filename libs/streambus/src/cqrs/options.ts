import { z } from 'zod';
import type { ConsumerGroupOptions } from '../core/consuming/group-options.js';
import type { EventClass } from '../core/events/declarations.js';
import { definitionOf } from '../core/events/event-type.js';
import { name, parseOptions } from '../core/options.js';

export const MODULE_NAME = 'StreamBusCqrsModule';

/** The options of `StreamBusCqrsModule`: those below, and the options of its group. */
export interface StreamBusCqrsOptions extends ConsumerGroupOptions {
  /** The consumer group that runs the sagas, and every `@EventsHandler` class without a `@ConsumerGroup` of its own. */
  group: string;
  /**
   * `'shared'` (the default) keeps one subscription to each saga, and awaits only the commands that it emits
   * synchronously. `'per-event'` subscribes again for each event and awaits all its commands, but a saga then remembers
   * no earlier event.
   */
  sagas?: 'shared' | 'per-event';
  /**
   * The stored events that sagas and subscribers of `EventBus` get. Default: every imported `@EventType` class if the
   * application has a saga, and otherwise those that the group's handlers name.
   */
  events?: EventClass[];
}

const optionsSchema = z.looseObject({
  group: name,
  sagas: z.enum(['shared', 'per-event']).default('shared'),
  events: z.array(z.unknown()).optional(),
});

export type CqrsSettings = ReturnType<typeof parseCqrsOptions>;

/** Fails with `INVALID_CONFIG`. The group's own options are checked where all groups' are. */
export function parseCqrsOptions(options: unknown) {
  const { group, sagas, events, ...groupOptions } = parseOptions(optionsSchema, options, MODULE_NAME);
  const definitions = events?.map((eventClass) => definitionOf(eventClass, `${MODULE_NAME}: option "events"`));
  return { group: { name: group, options: groupOptions }, sagas, events: definitions };
}
