import type { SnapshotStore } from '../event-store/ports.js';
import type { ArchiveAccess } from './archive-access.js';

/** Keeps the snapshots of an archived topic in the archive, since their number grows with its keys. */
export function snapshotsBeside(
  inRedis: SnapshotStore,
  archive: ArchiveAccess,
  isArchived: (topic: string) => boolean,
): SnapshotStore {
  return {
    async get(topic, aggregate, key) {
      if (!isArchived(topic)) return inRedis.get(topic, aggregate, key);
      // On failure, load without a snapshot. If the load needs the archive for events too, it fails there.
      return archive.ask((store) => store.get(topic, aggregate, key)).catch(() => undefined);
    },
    set: (topic, ...rest) =>
      isArchived(topic) ? archive.ask((store) => store.set(topic, ...rest)) : inRedis.set(topic, ...rest),
    sample: (topic, ...rest) =>
      topic.archive ? archive.ask((store) => store.sample(topic, ...rest)) : inRedis.sample(topic, ...rest),
  };
}
