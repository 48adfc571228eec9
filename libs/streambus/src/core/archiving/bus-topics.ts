import { ERASURES_TOPIC } from '../personal/subject-erased.js';
import { isSagaTopic } from '../sagas/history.js';

/** Whether the bus itself keeps state in a topic. With an archive, such a topic is archived even if it is not new. */
export function holdsBusState(topic: string): boolean {
  return topic === ERASURES_TOPIC || isSagaTopic(topic);
}
