import { z } from 'zod';
import { quote } from '../../core/errors.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { definitionsOfTopic } from '../../core/events/event-type.js';
import { toKey } from '../../core/events/identifier.js';
import { ownValue } from '../../core/events/personal-fields.js';
import type { Payload } from '../../core/events/shape.js';
import { time } from '../../core/events/time.js';
import { NEEDS_CLASS } from '../../core/events/type-records.js';
import { parseOptions, topicName } from '../../core/options.js';
import { CHECK_PATTERN, type Command } from '../../core/publishing/command.js';
import { isSagaEntry } from '../../core/sagas/history.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { encodeLine, type KnownTypes } from './line-encoders.js';
import { badLine, type Line, type LineFormat } from './line.js';
import { fromOtherStore } from './other-stores.js';
import { assertSealable } from './store-lines.js';

const commandFault = { error: '"command" must be as an export writes it' };
const placeSchema = z.object({
  id: z.union([z.string().min(1), z.number()], { error: '"id" must be text or a number' }).nullish(),
  source: z.string({ error: '"source" must be text' }).nullish(),
  partition: z.unknown().optional(),
  version: z
    .int({ error: '"version" must be a whole number' })
    .min(0, { error: '"version" must not be negative' })
    .nullish(),
  recordedAt: z.unknown().optional(),
  command: z
    .object(
      { id: z.string(commandFault), check: z.string(commandFault).regex(CHECK_PATTERN, commandFault).optional() },
      commandFault,
    )
    .nullish(),
});

export const HISTORY_FORMAT: LineFormat = { fields: Object.keys(placeSchema.shape), convert: fromOtherStore };

/** A line of history, with its event in stored form. */
export interface HistoryLine {
  event: EncodedEvent;
  /** From 1. */
  version: number | undefined;
  /** The line's position in the store that it came from, if the line states it. */
  origin:
    { topic: unknown; partition: unknown; id: string | number; source: unknown; key: string | undefined } | undefined;
  command: Command | undefined;
}

/** Reads an import's lines in order. After a bad line it rejects the later lines of that key, to keep their order. */
export class HistoryReader {
  private readonly refusedKeys = new Set<string>();
  private readonly firstVersion: number;
  private countsFromZero = false;

  constructor(
    private readonly env: BusEnv,
    private readonly known: KnownTypes,
    private readonly options: { topic?: string; firstVersion?: number },
  ) {
    this.firstVersion = parseOptions(z.literal([0, 1]).default(1), options.firstVersion, 'The option "firstVersion"');
  }

  /** One line, or those of one append. Fails with `INVALID_EVENT` or `EVENT_TOO_LARGE`. */
  read(append: readonly Line[]): HistoryLine[] {
    try {
      return append.map((line) => this.readOne(line));
    } catch (error) {
      this.refuse(append);
      throw error;
    }
  }

  refuse(lines: readonly Payload[]): void {
    for (const { topic, key, version } of lines) {
      this.countsFromZero ||= version === 0 && this.firstVersion === 1;
      if (typeof key === 'string' || typeof key === 'number')
        this.refusedKeys.add(`${String(this.options.topic ?? topic)} ${key}`);
    }
  }

  private readOne(line: Line): HistoryLine {
    const { data: place, error } = placeSchema.safeParse(line);
    if (!place) throw badLine(`Its ${error.issues[0]!.message}.`);
    const { id, source, partition, version, recordedAt, command } = place;
    const topic = topicName.safeParse(this.options.topic ?? line.topic).data;
    if (topic === undefined) throw badLine('It names no valid "topic". Give it one, or pass --topic.');
    if (isSagaEntry({ topic: line.topic ?? topic, type: line.type }))
      throw badLine(
        "It is part of a saga's history, whose steps would be carried out again. Let the saga's instances end in the original namespace.",
      );
    if (version != null && (version < this.firstVersion || this.countsFromZero))
      throw badLine(
        'The file has a "version" of 0, and versions count from 1. If all its keys count from 0, pass --first-version 0.',
      );
    if (line.occurredAt == null && recordedAt != null && !time.safeParse(recordedAt).success)
      throw badLine('Its "recordedAt" must be an ISO time with its zone, or epoch milliseconds (not seconds).');

    const known = this.known(topic, line.type);
    const { keyOf = NEEDS_CLASS } = known.definition ?? {};
    const stated = {
      ...line,
      key: line.key === undefined && keyOf === NEEDS_CLASS ? cloudSubject(line) : line.key,
      // Null means "may be missing": history is imported even without its business IDs.
      businessId: line.businessId ?? null,
      occurredAt: line.occurredAt ?? recordedAt,
    };
    const commandId = command ? toKey(command.id, 'command ID') : undefined;
    const event = assertSealable(this.env.personal, encodeLine(stated, topic, this.known, commandId));
    if (version != null && event.key === undefined) throw badLine('It has a "version", but no "key".');
    // An export has no key for an event that another program added, though its payload may have one.
    const mayHaveKey = known.definition ? known.definition.keyOf === NEEDS_CLASS : definitionsOfTopic(topic).size === 0;
    if (event.key === undefined && mayHaveKey && (known.topic?.partitions ?? 1) > 1)
      throw badLine(
        `It has no "key", and topic "${topic}" has partitions. Pass --app, so that its class can give the key that keeps its order.`,
      );
    if (event.key !== undefined && this.refusedKeys.has(`${topic} ${event.key}`))
      throw badLine(
        `An earlier line of key ${quote(event.key)} was rejected, and this one must follow it. Mend that, and import again.`,
      );
    return {
      event,
      version: version == null ? undefined : version + 1 - this.firstVersion,
      origin:
        id == null
          ? undefined
          : { topic: line.topic, partition, id, source, key: (line.key ?? cloudSubject(line))?.toString() },
      command: command?.check === undefined ? undefined : { id: command.id, check: command.check },
    };
  }
}

function cloudSubject({ meta }: Line): string | undefined {
  const subject = ownValue(meta?.cloudEvent, 'subject');
  return typeof subject === 'string' ? subject : undefined;
}
