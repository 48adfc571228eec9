import { hash } from 'node:crypto';
import { idempotencyKeyOf } from '../consuming/run.js';
import { PermanentError } from '../errors.js';
import { EntryDecoder } from '../events/decode.js';
import { metaJson } from '../events/encode.js';
import type { EncodedEvent } from '../events/entry.js';
import { payloadOf } from '../events/envelope.js';
import { withoutValues } from '../events/hiding.js';
import { toKey } from '../events/identifier.js';
import { assertImpersonalAtRead } from '../events/impersonal.js';
import { isSealed, revealedIn } from '../events/personal-fields.js';
import type { StreamRef } from '../log/log.js';
import { omitted, type PersonalData } from '../personal/personal-data.js';
import { describeFailure } from '../reporting/failure.js';
import type { Topic } from '../topic.js';
import { inputName, type Role, type SagaDefinition } from './definition.js';
import { carriedMeta, type Received, RECEIVED, sagaTopic } from './history.js';

export interface CopierParts {
  namespace: string;
  personal: PersonalData;
}

/** Copies an event to the saga instances that it is for. Every process gives a copy the same business ID. */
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

  /** Decrypts the entry's personal data, which the correlation may read. Undefined if the entry has none. */
  open({ topic }: StreamRef, fields: readonly string[]): Promise<readonly string[]> | undefined {
    return isSealed(fields) ? this.parts.personal.openOne(fields, this.decoderOf(topic)) : undefined;
  }

  /**
   * Empty for a type that the saga does not read. Throws a `PermanentError` if the entry gives no instance ID. An entry
   * that this process cannot decode is correlated by its raw payload, so that its instance waits for it.
   */
  copiesOf(stream: StreamRef, id: string, fields: readonly string[], opened = fields): EncodedEvent[] {
    const { saga } = this;
    const decoder = this.decoderOf(stream.topic);
    const envelope = decoder.envelope(opened);
    const definition = decoder.definitionOf(envelope.type);
    if (!definition) return [];
    const decoded = decoder.decode(opened, false);
    const [topic, type] = [definition.topic, definition.names[0]!];
    const rolesById = new Map<string, Role[]>();
    for (const [role, { method, correlate }] of Object.entries(saga.inputs.get(inputName({ topic, type }))!.steps)) {
      try {
        const key = toKey(
          correlate(
            decoded.kind === 'event' ? decoded.event : (payloadOf(decoder.envelope(omitted(opened))) as object),
          ),
        );
        assertImpersonalAtRead(definition, opened, 'instance ID', key, correlate);
        rolesById.set(key, [...(rolesById.get(key) ?? []), role as Role]);
      } catch (cause) {
        const message = `The correlation of ${saga.target.name}.${String(method)} gives no instance ID for this ${type} event: ${describeFailure(cause).message}`;
        throw withoutValues(new PermanentError(message, { cause }), revealedIn(opened));
      }
    }

    const ref = `${stream.name}/${id}`;
    const meta = carriedMeta(envelope.meta, { correlationId: ref, causationId: ref });
    const once = idempotencyKeyOf(
      { namespace: this.parts.namespace, group: saga.storedAs, topic, partition: stream.partition },
      {
        id,
        type: envelope.type!,
        businessId: decoded.kind === 'event' ? decoded.businessId : envelope.meta.businessId,
      },
    );
    return Array.from(rolesById, ([key, roles]) => {
      const businessId = hash('sha256', once + key, 'base64url').slice(0, 22);
      const received: Received = { topic, type, fields, roles, source: { stream: stream.name, id } };
      const data = JSON.stringify(received);
      return {
        topic: sagaTopic(saga.storedAs),
        type: RECEIVED,
        data,
        key,
        businessId,
        meta: metaJson(businessId, meta),
        digest: '-',
        ignoreChanges: true,
      };
    });
  }
}
