import { ONCE } from '../../core/archiving/commit-plan.js';
import type { ScheduleChange } from '../../core/archiving/ports.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import type { DueEvent } from '../../core/scheduling/schedule.js';
import { pushEvent } from '../publishing/append-batch.js';

/** A schedule's token is prefixed, since it points to a schedule while a publish's token points to an entry. */
export function tokenOf({ once }: DueEvent): string {
  return once ? `scheduled ${once.token}` : '';
}

/** A schedule's event as it is stored, in Redis or in the archive. docs/stored-format.md describes it. */
export function recordOf(event: DueEvent): string {
  const record: string[] = [];
  pushEvent(record, event);
  if (event.once || event.name) record.push(tokenOf(event));
  if (event.name) record.push(event.name);
  return JSON.stringify(record);
}

/** Undefined if it is damaged. */
export function readRecord(
  record: string,
): { event: Omit<EncodedEvent, 'topic'>; token?: string; name?: string } | undefined {
  try {
    const [type, data, key, meta, field, digest, token, name] = JSON.parse(record) as [
      string,
      string,
      string,
      string,
      string,
      string,
      string?,
      string?,
    ];
    const businessId = field === '' ? undefined : field.slice(type.length + 1);
    const event = {
      type,
      data,
      key: key || undefined,
      meta,
      businessId,
      digest: digest.replace(/^~/, ''),
      ignoreChanges: digest.startsWith('~'),
    };
    return { event, token: token || undefined, name };
  } catch {
    return undefined;
  }
}

export function toChange(event: DueEvent, now: number): ScheduleChange {
  const { due, once, name } = event;
  if (!due) return { name };
  const dueMs = 'atMs' in due ? due.atMs : now + due.delayMs;
  return { dueMs, record: recordOf(event), name, ...(once && { token: ONCE + tokenOf(event), forMs: once.forMs }) };
}
