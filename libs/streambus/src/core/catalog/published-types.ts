import type { EncodedEvent } from '../events/entry.js';

/** The types that this process has published. */
export class PublishedTypes {
  /** Called at a type's first publish. */
  onNew: (() => void) | undefined;
  private readonly byTopic = new Map<string, Set<string>>();
  private last: Pick<EncodedEvent, 'topic' | 'type'> | undefined;

  note(events: readonly EncodedEvent[]): void {
    for (const { topic, type } of events) {
      if (type === this.last?.type && topic === this.last.topic) continue;
      this.last = { topic, type };
      const types = this.byTopic.get(topic) ?? new Set();
      if (types.has(type)) continue;
      this.byTopic.set(topic, types.add(type));
      this.onNew?.();
    }
  }

  /** By the names under which they are stored. */
  list(): Pick<EncodedEvent, 'topic' | 'type'>[] {
    return [...this.byTopic].flatMap(([topic, types]) => Array.from(types, (type) => ({ topic, type })));
  }
}
