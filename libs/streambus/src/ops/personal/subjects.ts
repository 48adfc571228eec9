import { hash } from 'node:crypto';
import { holdsBusState } from '../../core/archiving/bus-topics.js';
import { type EncodedEvent, entryFields } from '../../core/events/entry.js';
import { payloadOf, readEnvelope } from '../../core/events/envelope.js';
import { byEveryName, definitionsOfTopic, type EventDefinition } from '../../core/events/event-type.js';
import { deriveIdentifier } from '../../core/events/identifier.js';
import { personalPaths, sealsOf } from '../../core/events/personal-fields.js';
import { hydrate, type Payload } from '../../core/events/shape.js';
import { liftedPayload, plainPaths } from '../../core/events/stated-event.js';
import { recordedDefinition, type TopicTypes, withLoaded } from '../../core/events/type-records.js';
import type { LogEntry, PageSize, StreamRef } from '../../core/log/log.js';
import { compareIds } from '../../core/log/stream-id.js';
import { sealedEntry } from '../../core/personal/personal-data.js';
import type { SubjectKey } from '../../core/personal/ports.js';
import type { Topic } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { Stream } from '../../redis/namespace/keys.js';

const PAGE: PageSize = { count: 1_000, bytes: 4 * 1024 * 1024 };

/** An entry, and whose personal data it has. */
export interface OwnedEntry extends LogEntry {
  subjects: string[];
  /** The subjects whose data the entry has in plain text, or under the key of another namespace. */
  unreached: string[];
}

/** Finds the subjects of a topic's entries: by encryption key, or by the type's definition for unencrypted values. */
export class Subjects {
  private readonly definitions: Map<string, EventDefinition>;

  constructor(
    private readonly env: BusEnv,
    private readonly topic: Topic,
    readonly types: TopicTypes,
  ) {
    const loaded = byEveryName(definitionsOfTopic(topic.name).values());
    const names = Object.entries(types).flatMap(([type, { formerly = [], personal }]) =>
      personal ? [...formerly, type] : [],
    );
    this.definitions = new Map(
      names.map((name) => [
        name,
        loaded.get(name)?.subjectOf ? loaded.get(name)! : recordedDefinition(topic.name, name, types)!,
      ]),
    );
  }

  /** One `Subjects` for each topic, except the bus's own topics, such as sagas', which hold only copies. */
  static async ofTopics(env: BusEnv): Promise<[Stream[], Subjects][]> {
    const recorded = await env.registry.list<TopicTypes>('types');
    const topics = (await env.topics.list()).filter(({ name }) => !holdsBusState(name));
    return topics.map((topic) => [
      env.topics.streams(topic),
      new Subjects(env, topic, withLoaded(topic.name, recorded.get(topic.name))),
    ]);
  }

  /** A hash of the rules that assign subjects to entries. Undefined if no type has personal fields. */
  get signature(): string | undefined {
    const judged = Array.from(this.definitions, ([name, { eventClass, type }]) => [
      name,
      eventClass === Object,
      this.types[type],
    ]);
    return judged.length > 0 ? hash('sha256', JSON.stringify(judged), 'base64url').slice(0, 12) : undefined;
  }

  /** The entries of a range that have personal data, a page at a time. */
  async *owned(stream: StreamRef, after: string, to: string): AsyncGenerator<OwnedEntry[]> {
    for (let [position, ended] = [after, compareIds(after, to) >= 0]; !ended;) {
      const page = await this.env.log.page(stream, { after: position, to, reaches: to, ...PAGE });
      const ids = page.entries.map(({ fields }) => sealedEntry(fields)?.ids ?? []);
      // Data encrypted with a key that the store no longer has belongs to no subject.
      const wanted = [...new Set(ids.flat())];
      const found = wanted.length > 0 ? await this.env.personal.keys.store.ask((store) => store.find(wanted)) : [];
      const keys = new Map(found.map((key) => [key.id, key]));
      const entries = page.entries.map((entry, place) =>
        this.ownersOf(
          entry,
          ids[place]!.flatMap((id) => keys.get(id) ?? []),
        ),
      );
      yield entries.filter(({ subjects }) => subjects.length > 0);
      [position, ended] = [page.entries.at(-1)?.id ?? to, page.ended];
    }
  }

  /** Whether an event that has yet to be published has personal data of the subject in plain text. */
  showsInPlain({ type, data, key, meta }: Omit<EncodedEvent, 'topic'>, subject: string): boolean {
    const found = this.byType(entryFields(type, data, key, '1', meta || undefined));
    return found?.isPlain === true && found.subject === subject;
  }

  private ownersOf(entry: LogEntry, keys: readonly SubjectKey[]): OwnedEntry {
    const { subject, isPlain } = this.byType(entry.fields) ?? {};
    const foreign = keys.filter((key) => key.foreign && key.secret).map((key) => key.subject);
    const own = subject === undefined ? [] : [subject];
    return {
      ...entry,
      subjects: [...keys.map((key) => key.subject), ...own],
      unreached: [...foreign, ...(isPlain ? own : [])],
    };
  }

  private byType(fields: readonly string[]): { subject: string | undefined; isPlain: boolean } | undefined {
    const envelope = readEnvelope(fields, this.topic);
    const definition = this.definitions.get(envelope.type!);
    if (!definition) return undefined;
    try {
      const stated = {
        data: payloadOf(envelope) as Payload,
        schema: envelope.meta.schema ?? 1,
        seals: sealsOf(envelope.meta),
      };
      const lifted = liftedPayload(stated, definition);
      // An older schema may have had the values under the same names.
      const isPlain =
        (lifted
          ? plainPaths(stated, definition, lifted)
          : stated.seals.length > 0
            ? []
            : personalPaths(stated.data, definition.shape)
        ).length > 0;
      const subject = deriveIdentifier(
        definition.subjectOf,
        hydrate(lifted ?? stated.data, definition.shape),
        'subject',
        definition.type,
      );
      return { subject: subject ?? envelope.key, isPlain };
    } catch {
      // The entry cannot be decoded, so assume that its key is the subject.
      return { subject: envelope.key, isPlain: true };
    }
  }
}
