import { EventType } from '../events/event-type.js';

/** Published by `erase`, with the subject as its key. Handle it to clear your own copies of that subject's data. */
export class SubjectErased {
  constructor(
    /** What `erase` was given. */
    readonly subject: string,
  ) {}
}

EventType('subject.erased', { topic: 'erasures', key: 'subject' })(SubjectErased);
