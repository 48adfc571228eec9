import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { hasCode, quote, StreamBusError } from '../../core/errors.js';
import { digestOf } from '../../core/events/encode.js';
import type { EncodedEvent, EventMeta } from '../../core/events/entry.js';
import { readEnvelope } from '../../core/events/envelope.js';
import { OCCURRED_AT } from '../../core/events/time.js';
import type { EventSink, ExpectedKey } from '../../core/publishing/ports.js';
import type { Topic } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { HistoryLine } from './history-reader.js';
import { badLine } from './line.js';

type VersionedLine = HistoryLine & { version: number };

/** What a topic has in a line's place: nothing, the line's event, another, or one that retention has removed. */
type Found = 'free' | 'same' | 'other' | 'trimmed';

/** A thousand years. */
const FOR_EVER_MS = 1_000 * 365 * 24 * 3_600_000;

const tokenOf = (...parts: unknown[]) => `import ${hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 22)}`;
const nameOf = ({ event }: Pick<HistoryLine, 'event'>) => `${event.topic} ${event.key}`;
const subjectOf = ({ event, version }: VersionedLine) => `version ${version} of key ${quote(event.key!)}`;

/** Stores each line once: at the version that it states, and never on top of a history that differs from the file's. */
export class Importer {
  /** Each key's version when the import first saw the key. A line with a higher version needs no lookup. */
  private readonly versions = new LRUCache<string, Promise<number>>({ max: 100_000 });
  /** By key: the latest line without a version. It takes the key's next one, so `versions` is read again after it. */
  private readonly unversioned = new LRUCache<string, Promise<unknown>>({ max: 100_000 });
  private readonly diverged = new Set<string>();
  /** Settles once the last call has been passed on, or refused. */
  private turn: Promise<unknown> = Promise.resolve();

  constructor(private readonly env: BusEnv) {}

  /** One line, or those of one append. Calls reach the sink in their order. */
  async store(lines: readonly HistoryLine[], sink: EventSink): Promise<'stored' | 'duplicates'> {
    if (lines.every(({ version }) => version !== undefined))
      return this.storeAtVersions(lines as VersionedLine[], sink);
    if (lines.length > 1) throw badLine('Each line of an append needs a "key" and a "version".');
    return this.storeOnce(lines[0]!, sink);
  }

  /** Two files may use the same IDs, so a line's token also includes its time or, without one, its payload. */
  private async storeOnce({ event, origin }: HistoryLine, sink: EventSink): Promise<'stored' | 'duplicates'> {
    if (!origin)
      throw badLine('It needs a "key" and a "version", or else an "id", so that a second import recognises it.');
    const { topic, partition, id, source, key } = origin;
    const content = (JSON.parse(event.meta || '{}') as EventMeta)[OCCURRED_AT] ?? digestOf(event.data);
    const token = tokenOf(topic, partition, String(id), source, key, event.type, content);
    // Stored format 2 identified a line by its topic, partition and ID alone.
    const once = { token, forMs: FOR_EVER_MS, formerly: tokenOf(topic, partition, id) };
    const name = event.key === undefined ? undefined : nameOf({ event });
    const storing = this.inTurn(async () => {
      if (name && this.diverged.has(name))
        throw refusal(`An earlier line of key ${quote(event.key!)} was rejected, and this one must follow it.`);
      return sink.append([{ ...event, once }], { imported: true });
    });
    if (name) {
      this.unversioned.set(name, Promise.allSettled([storing]));
      this.versions.delete(name);
    }
    const [receipt] = await storing;
    if (!receipt!.duplicate) return 'stored';
    const { log } = this.env;
    const fields = await log.entry((await log.streams(event.topic))[receipt!.partition]!, receipt!.id);
    if (!fields || isSame(fields, event)) return 'duplicates';
    throw new StreamBusError(
      'DUPLICATE_CONFLICT',
      `Another event was imported with the "id" ${quote(String(id))}, as ${receipt!.id}. If this is a different event, give its line an "id" of its own.`,
    );
  }

  private async storeAtVersions(lines: readonly VersionedLine[], sink: EventSink): Promise<'stored' | 'duplicates'> {
    const [expected, { command, event: first }] = [expectedBy(lines), lines[0]!];
    const looking = Promise.all([
      this.env.topics.resolve(first.topic),
      Promise.all(
        lines.map(async (line) => (line.version > (await this.firstVersion(line)) ? 'free' : this.look(line))),
      ),
    ]);
    const send = async ([{ archive }, found]: [Topic, Found[]]) => {
      if (this.isStored(lines, found)) return false;
      // Without an archive, retention forgets a key's versions with its last event.
      const events = lines.map(({ event, version }) =>
        archive
          ? event
          : {
              ...event,
              once: { token: tokenOf(event.key, version, event.type, digestOf(event.data)), forMs: FOR_EVER_MS },
            },
      );
      return !(await sink.append(events, { expected, command, imported: true }))[0]!.duplicate;
    };
    try {
      return (await this.inTurn(send, looking)) ? 'stored' : 'duplicates';
    } catch (conflict) {
      if (!hasCode(conflict, 'VERSION_CONFLICT') || conflict.key === undefined) throw conflict;
      // The file repeats a line, or another writer has come between.
      const found = await Promise.all(lines.map((line) => this.look(line)));
      if (this.isStored(lines, found)) return 'duplicates';
      const trimmed = lines[found.indexOf('trimmed')];
      if (trimmed) {
        this.diverged.add(nameOf(trimmed));
        throw refusal(
          `The topic has had an event as ${subjectOf(trimmed)}, which is trimmed and may be another. Remove the line if it is stored.`,
        );
      }
      throw refusal(
        `It is ${subjectOf(lines.find(({ event }) => event.key === conflict.key)!)}, which has only reached ${conflict.actual}. A key's lines must go from 1 without a gap: mend the earlier one, and import again.`,
      );
    }
  }

  /** Calls `send` once `ready` has resolved and all earlier calls have been sent. It does not wait for their answers. */
  private async inTurn<Result, Ready = undefined>(
    send: (ready: Ready) => Promise<Result>,
    ready?: Promise<Ready>,
  ): Promise<Result> {
    const passed = Promise.allSettled([this.turn, ready]).then(async () => ({ sending: send((await ready)!) }));
    this.turn = Promise.allSettled([passed]);
    return (await passed).sending;
  }

  /** True if all the lines are stored, false if none is. Fails with `VERSION_CONFLICT` if they can no longer be. */
  private isStored(lines: readonly VersionedLine[], found: readonly Found[]): boolean {
    const remedy = lines.some((line) => this.unversioned.has(nameOf(line)))
      ? 'The key also has lines without a "version", which each take one. Remove "version" from all its lines, and import into a topic that does not have that key.'
      : 'Import into a topic that does not have that key.';
    const taken = lines.filter((_, place) => found[place] === 'other');
    for (const line of taken) this.diverged.add(nameOf(line));
    if (taken[0])
      throw refusal(`Topic "${taken[0].event.topic}" has another event as ${subjectOf(taken[0])}. ${remedy}`);
    if (found.every((one) => one === 'same')) return true;
    const [stored, later] = [lines[found.indexOf('same')], lines.find((line) => this.diverged.has(nameOf(line)))];
    if (stored && !found.includes('trimmed'))
      throw refusal(`The topic has ${subjectOf(stored)} without the rest of its append. ${remedy}`);
    if (later && !found.includes('trimmed'))
      throw refusal(
        `It is ${subjectOf(later)}, whose earlier events in the topic are not those of the file. ${remedy}`,
      );
    return false;
  }

  private firstVersion(line: VersionedLine): Promise<number> {
    const { topic, key } = line.event;
    const read = async () => {
      await this.unversioned.get(nameOf(line));
      return this.env.histories.keyPage(topic, key!, { order: 'newest-first', limit: 1 });
    };
    let version = this.versions.get(nameOf(line));
    // An unknown topic counts as empty, since the import will create it.
    version ??= read().then(
      (page) => page.version,
      (error: unknown) => (hasCode(error, 'NOT_FOUND') ? 0 : Promise.reject(error)),
    );
    this.versions.set(nameOf(line), version);
    return version;
  }

  private async look({ event, version }: VersionedLine): Promise<Found> {
    const page = await this.env.histories.keyPage(event.topic, event.key!, { from: version, limit: 1 });
    const [stored] = page.entries;
    if (page.version < version) return 'free';
    if (stored?.version !== version || !stored.fields) return 'trimmed';
    return isSame(stored.fields, event) ? 'same' : 'other';
  }
}

function isSame(fields: readonly string[], { type, data }: EncodedEvent): boolean {
  const envelope = readEnvelope(fields, {});
  return envelope.type === type && (envelope.data === data || digestOf(envelope.data!) === digestOf(data));
}

/** Each key is expected at the version just before its first line. */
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
