import { LRUCache } from 'lru-cache';
import { hasCode, quote, StreamBusError } from '../../core/errors.js';
import type { KeyReader } from '../../core/event-store/ports.js';
import { digestOf } from '../../core/events/encode.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { readEnvelope } from '../../core/events/envelope.js';
import type { Command } from '../../core/publishing/command.js';
import type { EventSink, ExpectedKey } from '../../core/publishing/ports.js';
import { badLine } from './line.js';

export interface VersionedLine {
  event: EncodedEvent;
  version: number;
}

/** What a topic has in a line's place: nothing, the line's event, or another. */
type Found = 'free' | 'same' | 'other';

const nameOf = ({ event }: VersionedLine) => `${event.topic} ${event.key}`;
const subjectOf = ({ event, version }: VersionedLine) => `version ${version} of key ${quote(event.key!)}`;

/** Stores lines at the versions that they state, and never on top of a history that differs from the file's. */
export class VersionedImport {
  /** Each key's version when the import first met it. A line above that needs no look. */
  private readonly versions = new LRUCache<string, Promise<number>>({ max: 100_000 });
  private readonly diverged = new Set<string>();
  /** Settles once the last call has been passed on, or refused. */
  private turn: Promise<unknown> = Promise.resolve();

  constructor(private readonly log: KeyReader) {}

  /** One line, or those of one append. Calls reach the sink in their order. */
  async store(
    lines: readonly VersionedLine[],
    command: Command | undefined,
    sink: EventSink,
  ): Promise<'stored' | 'duplicates'> {
    const expected = expectedBy(lines);
    const looking = Promise.all(
      lines.map(async (line) => (line.version > (await this.firstVersion(line)) ? 'free' : this.look(line))),
    );
    const events = lines.map(({ event }) => event);
    const send = (found: Found[]) =>
      this.isStored(lines, found)
        ? Promise.resolve(undefined)
        : sink.append(events, { expected, command, imported: true });
    try {
      return (await this.inTurn(send, looking)) ? 'stored' : 'duplicates';
    } catch (conflict) {
      if (!hasCode(conflict, 'VERSION_CONFLICT') || conflict.key === undefined) throw conflict;
      // The file repeats a line, or another writer has come between.
      if (this.isStored(lines, await Promise.all(lines.map((line) => this.look(line))))) return 'duplicates';
      throw refusal(
        `It is ${subjectOf(lines.find(({ event }) => event.key === conflict.key)!)}, which has only reached ${conflict.actual}. A key's lines must go from 1 without a gap: mend the earlier one, and import again.`,
      );
    }
  }

  /** Calls `send` once `ready` has resolved and all earlier calls have been sent. It does not wait for their answers. */
  async inTurn<Result, Ready = undefined>(
    send: (ready: Ready) => Promise<Result>,
    ready?: Promise<Ready>,
  ): Promise<Result> {
    const passed = Promise.allSettled([this.turn, ready]).then(async () => ({ sending: send((await ready)!) }));
    this.turn = Promise.allSettled([passed]);
    return (await passed).sending;
  }

  /** False if none of them is. Fails with `VERSION_CONFLICT` if they can no longer be stored. */
  private isStored(lines: readonly VersionedLine[], found: readonly Found[]): boolean {
    const remedy = 'Import into a topic that does not have that key.';
    const taken = lines.filter((_, place) => found[place] === 'other');
    for (const line of taken) this.diverged.add(nameOf(line));
    if (taken[0])
      throw refusal(`Topic "${taken[0].event.topic}" has another event as ${subjectOf(taken[0])}. ${remedy}`);
    if (found.every((one) => one === 'same')) return true;
    const [stored, later] = [lines[found.indexOf('same')], lines.find((line) => this.diverged.has(nameOf(line)))];
    if (stored) throw refusal(`The topic has ${subjectOf(stored)} without the rest of its append. ${remedy}`);
    if (later)
      throw refusal(
        `It is ${subjectOf(later)}, whose earlier events in the topic are not those of the file. ${remedy}`,
      );
    return false;
  }

  private firstVersion(line: VersionedLine): Promise<number> {
    const { topic, key } = line.event;
    const read = () => this.log.keyPage(topic, key!, { order: 'newest-first', limit: 1 });
    let version = this.versions.get(nameOf(line));
    // The import itself makes a topic that is new.
    version ??= read().then(
      (page) => page.version,
      (error: unknown) => (hasCode(error, 'NOT_FOUND') ? 0 : Promise.reject(error)),
    );
    this.versions.set(nameOf(line), version);
    return version;
  }

  private async look({ event: { topic, key, type, data }, version }: VersionedLine): Promise<Found> {
    const page = await this.log.keyPage(topic, key!, { from: version, limit: 1 });
    const [stored] = page.entries;
    if (page.version < version) return 'free';
    // Retention may have removed it since.
    if (stored?.version !== version || !stored.fields) return 'same';
    const envelope = readEnvelope(stored.fields, {});
    return envelope.type === type && (envelope.data === data || digestOf(envelope.data!) === digestOf(data))
      ? 'same'
      : 'other';
  }
}

/** Each key must be just before its first line. */
function expectedBy(lines: readonly VersionedLine[]): ExpectedKey[] {
  const [expected, reached] = [[] as ExpectedKey[], new Map<string, number>()];
  for (const { event, version } of lines) {
    const key = event.key!;
    if (version !== (reached.get(key) ?? version - 1) + 1)
      throw badLine('The versions of each of their keys must count up.');
    if (!reached.has(key)) expected.push({ key, version: version - 1 });
    reached.set(key, version);
  }
  return expected;
}

function refusal(message: string): StreamBusError {
  return new StreamBusError('VERSION_CONFLICT', message);
}
