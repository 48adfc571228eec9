import { hash } from 'node:crypto';
import { idempotencyKeyOf } from '../consuming/run.js';
import { PermanentError } from '../errors.js';
import { EntryDecoder } from '../events/decode.js';
import { metaJson } from '../events/encode.js';
import type { EncodedEvent } from '../events/entry.js';
import { payloadOf } from '../events/envelope.js';
import { toKey } from '../events/identifier.js';
import { SEALED } from '../events/personal-fields.js';
import { OCCURRED_AT, occurredAtOf } from '../events/time.js';
import type { StreamRef } from '../log/log.js';
import { isSealed, type PersonalData, revealedIn, withoutValues } from '../personal/personal-data.js';
import { describeFailure } from '../reporting/failure.js';
import type { Topic } from '../topic.js';
import { inputName, type Role, type SagaDefinition } from './definition.js';
import { type Received, RECEIVED, sagaTopic } from './history.js';

export interface CopierParts {
  namespace: string;
  personal?: PersonalData;
}

/** Makes the copies by which an event reaches its instances. Whoever makes them, they have the same business IDs. */
export class Copier {
  private readonly decoders = new Map<string, EntryDecoder>();

  constructor(
    private readonly saga: SagaDefinition,
    private readonly parts: CopierParts,
  ) {}

  /** Reads the saga's events of a topic. */
  decoderOf(topic: Topic): EntryDecoder {
    if (!this.decoders.has(topic.name)) {
      const own = Array.from(this.saga.inputs.values(), ({ definition }) => definition).filter(
        (one) => one.topic === topic.name,
      );
      this.decoders.set(topic.name, new EntryDecoder(topic, new Map(own.map((one) => [one.type, one]))));
    }
    return this.decoders.get(topic.name)!;
  }

  /** The entry with its personal data, which an instance's ID may follow from. */
  async open({ topic }: StreamRef, fields: readonly string[]): Promise<readonly string[]> {
    const decoder = this.decoderOf(topic);
    const opened =
      decoder.readsPersonal && isSealed(fields) ? await this.parts.personal?.open([fields], decoder) : undefined;
    return opened?.[0] ?? fields;
  }

  /**
   * None for a type that is not the saga's. Throws a `PermanentError` if the entry gives no ID. One that this process cannot
   * read goes by its stored payload, so that its instance waits for it.
   */
  copiesOf(stream: StreamRef, id: string, fields: readonly string[], opened: readonly string[]): EncodedEvent[] {
    const { saga } = this;
    const decoder = this.decoderOf(stream.topic);
    const envelope = decoder.envelope(opened);
    const definition = decoder.definitionOf(envelope.type);
    if (!definition) return [];
    const decoded = decoder.decode(opened);
    const [topic, type] = [definition.topic, definition.names[0]!];
    const rolesById = new Map<string, Role[]>();
    for (const [role, { method, correlate }] of Object.entries(saga.inputs.get(inputName({ topic, type }))!.steps)) {
      try {
        const key = toKey(correlate(decoded.kind === 'event' ? decoded.event : (payloadOf(envelope) as object)));
        rolesById.set(key, [...(rolesById.get(key) ?? []), role as Role]);
      } catch (cause) {
        const message = `The correlation of ${saga.target.name}.${String(method)} gives no instance ID for this ${type} event: ${describeFailure(cause).message}`;
        throw withoutValues(new PermanentError(message, { cause }), revealedIn(opened));
      }
    }

    const ref = `${stream.name}/${id}`;
    const { businessId: stated, schema: _schema, [SEALED]: _sealed, ...carried } = envelope.meta;
    const occurredAt = occurredAtOf(id, carried).toISOString();
    const meta = { correlationId: ref, causationId: ref, ...carried, [OCCURRED_AT]: occurredAt };
    const once = idempotencyKeyOf(
      { namespace: this.parts.namespace, group: saga.storedAs, topic, partition: stream.partition },
      { id, type: envelope.type!, businessId: decoded.kind === 'event' ? decoded.businessId : stated },
    );
    return Array.from(rolesById, ([key, roles]) => {
      const businessId = hash('sha256', once + key, 'base64url').slice(0, 22);
      const received: Received = { topic, type, fields, roles, source: { stream: stream.name, id } };
      const text = { data: JSON.stringify(received), meta: metaJson(businessId, meta), digest: '-' };
      return { topic: sagaTopic(saga.storedAs), type: RECEIVED, key, businessId, ignoreChanges: true, ...text };
    });
  }
}
