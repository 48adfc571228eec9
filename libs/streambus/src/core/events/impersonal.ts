import { StreamBusError } from '../errors.js';
import { payloadOf, readEnvelope } from './envelope.js';
import type { EventDefinition, IdentifierSource } from './event-type.js';
import { textsOf } from './hiding.js';
import { HIDDEN, revealedIn, swapValues } from './personal-fields.js';
import { hydrate, type Payload } from './shape.js';

/** An event with personal values, and its payload as it is stored, without them. */
export interface PersonalEvent {
  definition: EventDefinition;
  data: string;
  values: readonly unknown[];
}

/**
 * Fails with `INVALID_EVENT` if an identifier contains a personal value, since identifiers are stored in plain text.
 * The match is taken as a coincidence, and allowed, if the identifier also follows from the non-personal fields.
 */
export function assertImpersonal(
  { definition, data, values }: PersonalEvent,
  role: string,
  identifier: string | undefined,
  source: IdentifierSource | undefined,
): void {
  if (identifier === undefined || source?.property !== undefined) return;
  const lower = identifier.toLowerCase();
  const held = textsOf(values)
    .map((text) => text.trim().toLowerCase())
    .filter((text) => text !== '' && lower.includes(text) && (source || text === lower || text.length > 7));
  if (held.length === 0) return;
  if (
    source
      ? derivedWithout(source, definition, data) === identifier
      : held.every((text) => data.toLowerCase().includes(text))
  )
    return;
  throw new StreamBusError(
    'INVALID_EVENT',
    `The ${role} of this ${definition.type} event holds the value of a @Personal field. It would be stored in plain text, where no erasure reaches it. Use an ID that is not personal.`,
  );
}

/** Like `assertImpersonal`, for an identifier that a reader derives from a decrypted entry. */
export function assertImpersonalAtRead(
  definition: EventDefinition,
  opened: readonly string[],
  role: string,
  identifier: string | undefined,
  source: IdentifierSource,
): void {
  const parts = revealedIn(opened);
  if (parts.length === 0 || source.property !== undefined) return;
  const payload = payloadOf(readEnvelope(opened, {}));
  const values = parts.flatMap(({ paths }) => swapValues(payload, paths, () => HIDDEN));
  assertImpersonal({ definition, data: JSON.stringify(payload), values }, role, identifier, source);
}

function derivedWithout(source: IdentifierSource, { shape }: EventDefinition, data: string): string | undefined {
  try {
    return String(source(hydrate(JSON.parse(data) as Payload, shape)));
  } catch {
    return undefined;
  }
}
