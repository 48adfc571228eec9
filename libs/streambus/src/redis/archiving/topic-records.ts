import { isDeepStrictEqual } from 'node:util';
import type { ArchiveAccess } from '../../core/archiving/archive-access.js';
import type { ArchivedRecords } from '../../core/archiving/ports.js';
import type { TopicRecord } from '../../core/topic.js';
import { adoptNotes } from '../migrating/archive-notes.js';
import type { Registry } from '../namespace/registry.js';
import type { ArchivedTopics } from '../namespace/topics.js';

/** The records of archived topics. Where the registry's copy differs, the archive is right. */
export class TopicRecords implements ArchivedTopics {
  private migrated = false;

  constructor(
    private readonly archive: ArchiveAccess,
    private readonly registry: Registry,
  ) {}

  async read(name: string): Promise<TopicRecord | undefined> {
    const json = await this.ask((records) => records.get('topic', name));
    return json === undefined ? undefined : (JSON.parse(json) as TopicRecord);
  }

  async update(name: string, change: (saved: TopicRecord | undefined) => Promise<TopicRecord>): Promise<TopicRecord> {
    for (;;) {
      const before = await this.ask((records) => records.get('topic', name));
      const next = await change(before === undefined ? undefined : (JSON.parse(before) as TopicRecord));
      const json = JSON.stringify(next);
      if (!next.archive || json === before) return next;
      if (await this.ask((records) => records.swap('topic', name, before, { json }))) return next;
    }
  }

  /** Copies missing topic records in both directions between the registry and the archive. */
  async align(): Promise<void> {
    const inRedis = await this.registry.list<TopicRecord>('topic');
    const saved = await this.ask((records) => records.list('topic'));
    for (const [name, json] of saved) {
      const [record, seen] = [JSON.parse(json) as TopicRecord, inRedis.get(name)];
      if (isDeepStrictEqual(record, seen)) continue;
      // A registry record that has changed since it was listed may be newer than the archive's, so it is kept.
      await this.registry.update<TopicRecord>('topic', name, (current) =>
        current && !isDeepStrictEqual(current, seen) ? current : record,
      );
    }
    for (const [name, record] of inRedis)
      if (record.archive && !saved.has(name)) await this.update(name, async (current) => current ?? record);
  }

  private async ask<Result>(work: (records: ArchivedRecords) => Promise<Result>): Promise<Result> {
    if (!this.migrated) await adoptNotes(this.archive, this.registry);
    this.migrated = true;
    return this.archive.ask((store) => work(store.records));
  }
}
