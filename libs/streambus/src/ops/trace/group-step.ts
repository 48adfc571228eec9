import type { FlowStatus } from '../../core/consuming/flow/ports.js';
import { quote } from '../../core/errors.js';
import { compareIds } from '../../core/log/stream-id.js';
import type { GroupRecord } from '../../redis/consuming/group-record.js';
import type { EntryFacts, KeyFacts } from '../../redis/control/replies.js';
import { isoTime } from '../topics/entries.js';

/** What one group or projection has done with one event. */
export interface TraceStep {
  kind: 'group' | 'projection';
  /** The name of the group or projection. */
  name: string;
  /**
   * `'not-handled'`: the reader does not handle this type, or began after this event. `'read'`: the event was delivered
   * at most once, so the result is unknown.
   */
  state: 'done' | 'running' | 'waiting' | 'retrying' | 'dead' | 'skipped' | 'cancelled' | 'not-handled' | 'read';
  /** A readable explanation of why the event waits, or where it runs. */
  detail?: string;
  /** The ID of the earlier event that this event waits for. */
  behind?: string;
  /** What is known of the event named by `behind`. */
  blocker?: { ref: string; type: string | null; businessId: string | null; error?: string };
  /** The number of failed attempts. */
  attempts?: number;
  /** The error of the last failed attempt. */
  error?: string;
  /** When it was finished or became dead, or when its retry is due, as an ISO time. */
  at?: string;
}

/** The steps of one group, by entry ID. */
export function groupSteps(
  name: string,
  record: GroupRecord,
  facts: KeyFacts,
  flow: FlowStatus | null,
): Map<string, TraceStep> {
  const steps = new Map<string, TraceStep>();
  const ordered = record.order === 'key' && record.delivery === 'at-least-once';
  // The key's head: its dead letter, else an entry that a consumer holds, else the first waiting entry.
  const ids = Object.keys(facts.entries).toSorted(compareIds);
  const head = facts.deadHolder ?? ids.find((id) => facts.entries[id]!.place === 'pending') ?? facts.firstWaiting;
  for (const id of ids) {
    const entry = facts.entries[id]!;
    const step = describe(entry, record, { ...facts, flow }, ordered && head !== id ? head : undefined);
    const failures = entry.attempts ? { attempts: entry.attempts, error: entry.error } : {};
    steps.set(id, { kind: 'group', name, ...step, ...failures });
  }
  return steps;
}

function describe(
  entry: EntryFacts,
  record: GroupRecord,
  facts: KeyFacts & { flow: FlowStatus | null },
  behind: string | undefined,
): Pick<TraceStep, 'state' | 'detail' | 'behind' | 'at'> {
  const { place } = entry;
  const at = entry.at === undefined ? {} : { at: isoTime(entry.at) };
  if (place === 'unhandled') return { state: 'not-handled' };
  if (place === 'done' && record.delivery === 'at-most-once') return { state: 'read' };
  if (place !== 'waiting' && place !== 'pending' && place !== 'unread') return { state: place, ...at };

  if (behind !== undefined) {
    const what = behind === facts.deadHolder ? 'the dead letter' : 'event';
    return { state: 'waiting', behind, detail: `behind ${what} ${behind}` };
  }
  if (place === 'pending') {
    return {
      state: 'running',
      detail: facts.live ? `on ${entry.owner}` : `on ${entry.owner}, which has fallen silent`,
    };
  }
  if (entry.stuck) return { state: 'waiting', detail: 'for a process that can read it' };
  const obstacle = facts.paused ? 'the group is paused' : facts.live ? undefined : 'the group has no consumer';
  if (entry.tenant !== undefined && !obstacle)
    return {
      state: 'waiting',
      detail: `for the rate limit of ${record.limitsBy ?? 'tenant'} ${quote(JSON.parse(entry.tenant) as string)}`,
    };
  const detail = obstacle ?? (facts.flow ? flowInWords(facts.flow) : undefined);
  if (entry.attempts) return { state: 'retrying', ...at, ...(detail && { detail }) };
  return { state: 'waiting', detail: detail ?? 'for its turn' };
}

function flowInWords({ state, reason, nextProbeAt }: FlowStatus): string {
  if (state === 'limited') return "for the group's rate limit";
  if (state === 'backing-off') return `the group is backing off: ${reason}`;
  return `the breaker is open, and the next probe is due at ${nextProbeAt}: ${reason}`;
}
