import { newKeys } from '../core/personal/key-cache.js';
import type { Keys, SubjectKey } from '../core/personal/ports.js';

/** An in-memory store for the encryption keys of one test. */
export class MemoryKeys implements Keys {
  private readonly byId = new Map<string, SubjectKey>();
  private readonly live = new Map<string, SubjectKey>();

  async find(ids: readonly string[]): Promise<SubjectKey[]> {
    return this.peek(ids);
  }

  peek(ids: readonly string[]): SubjectKey[] {
    return ids.map((id) => this.byId.get(id)!);
  }

  async keysFor(subjects: readonly string[]): Promise<SubjectKey[]> {
    for (const key of newKeys([...new Set(subjects)].filter((subject) => !this.live.has(subject)))) {
      this.byId.set(key.id, key);
      this.live.set(key.subject, key);
    }
    return subjects.map((subject) => this.live.get(subject)!);
  }

  async destroy(subject: string): Promise<boolean> {
    const key = this.live.get(subject);
    if (key) this.byId.set(key.id, { ...key, secret: undefined });
    return this.live.delete(subject);
  }

  close(): void {}
}
