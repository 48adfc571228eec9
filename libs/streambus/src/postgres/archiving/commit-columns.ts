import type { Commit } from '../../core/archiving/commit.js';
import type { EncodedEvent, EventMeta } from '../../core/events/entry.js';
import { readEnvelope } from '../../core/events/envelope.js';
import { OCCURRED_AT, statedOccurrence } from '../../core/events/time.js';
import type { StreamRef } from '../../core/log/log.js';
import { contentOf, SEPARATOR, storedText, textOf } from './rows.js';

type Value = string | number | undefined;

/** A commit as the column arguments of `streambus_commit`. An empty string stands for a column of NULLs. */
export function commitColumns(commit: Commit, { topic }: StreamRef): string[] {
  const { keys, versions, lastIds, tokens, records, entries } = commit;
  const contents = entries.map(({ event }) => (event.fields ? foreignContent(event.fields, topic) : ownContent(event)));
  const columns: Value[][] = [
    keys.map(storedText),
    versions,
    lastIds.map((id) => (id === '' ? 'none' : id)),
    tokens.map(storedText),
    records.map((record) => record?.place),
    records.map((record) => record?.head),
    records.map((record) => record?.tail),
    entries.map(({ keyPlace }) => keyPlace),
    entries.map(({ rank }) => rank),
    ...[0, 1, 2, 3, 4, 5].map((column) => contents.map((content) => content[column])),
  ];
  return columns.map((values) => values.join(SEPARATOR));
}

/** The event's occurrence time, type, key, data and meta. */
function ownContent({ type, key, data, meta }: EncodedEvent): Value[] {
  const occurredMs = meta.includes(OCCURRED_AT) ? statedOccurrence(JSON.parse(meta) as EventMeta) : undefined;
  return [occurredMs, storedText(type), key && storedText(key), data, meta];
}

function foreignContent(fields: string[], topic: StreamRef['topic']): Value[] {
  const { type, key, meta } = readEnvelope(fields, topic);
  const content = contentOf({ fields, type, key, version: undefined });
  return [statedOccurrence(meta), content.type, content.key, content.data, content.meta, content.fields];
}

export function storedKnown(known: Commit['known']): Commit['known'] {
  return convert(known, storedText);
}

export function knownOf(stored: Commit['known']): Commit['known'] {
  return convert(stored, textOf);
}

function convert(known: Commit['known'], change: (text: string) => string): Commit['known'] {
  return Object.fromEntries(
    Object.entries(known).map(([name, [record, key]]) => [change(name), [record, key && change(key)]]),
  );
}
