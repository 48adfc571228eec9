import { EventType } from '../events/event-type.js';

export const ERASURES_TOPIC = 'erasures';

/** Published by `erase`, with the subject as its key. Handle it to clear your own copies of that subject's data. */
export class SubjectErased {
  constructor(
    /** The subject that was passed to `erase`. */
    readonly subject: string,
  ) {}
}

EventType('subject.erased', { topic: ERASURES_TOPIC, key: 'subject' })(SubjectErased);
