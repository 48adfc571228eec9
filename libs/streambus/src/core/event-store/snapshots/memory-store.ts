import { LRUCache } from 'lru-cache';
import type { SnapshotStore } from '../ports.js';

const MAX_CHARACTERS = 32 * 1024 * 1024;

/** Keeps the most recently used snapshots of one aggregate in this process. */
export function memoryStore(): Pick<SnapshotStore, 'get' | 'set'> {
  const byKey = new LRUCache<string, string>({
    maxSize: MAX_CHARACTERS,
    sizeCalculation: (snapshot, key) => 100 + key.length + snapshot.length,
  });
  return {
    get: async (_topic, _aggregate, key) => byKey.get(key),
    set: async (_topic, _aggregate, key, snapshot) => void byKey.set(key, snapshot),
  };
}
