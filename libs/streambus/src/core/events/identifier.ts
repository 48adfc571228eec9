import { StreamBusError } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import { fits, MAX_IDENTIFIER_BYTES } from '../limits.js';
import type { IdentifierOf } from './event-type.js';

export type IdentifierRole = 'key' | 'business ID' | 'subject' | 'tenant';

/**
 * A key or business ID as text; undefined for none. Fails with `INVALID_EVENT` for a value that cannot be stored
 * exactly, such as a number beyond 2^53.
 */
export function toIdentifier(value: unknown, role: IdentifierRole, type: string): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER) return String(value);
  const fault = faultOf(value);
  if (fault) throw new StreamBusError('INVALID_EVENT', `The ${role} of this ${type} event ${fault}.`);
  return value as string;
}

/** A key or an ID that a caller names, as text. Fails with `INVALID_EVENT`. */
export function toKey(value: unknown, role = 'key'): string {
  if (typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER) return String(value);
  const fault = value === undefined || value === null || value === '' ? 'is empty. Give it a value' : faultOf(value);
  if (fault) throw new StreamBusError('INVALID_EVENT', `The ${role} ${fault}.`);
  return value as string;
}

export function deriveIdentifier(
  source: IdentifierOf<object> | undefined,
  event: object,
  role: IdentifierRole,
  type: string,
): string | undefined {
  if (!source) return undefined;
  let value: unknown;
  try {
    value = source(event);
  } catch (error) {
    const message = `The ${role} function of ${type} threw: ${describeFailure(error).message}. Correct it or the payload.`;
    throw new StreamBusError('INVALID_EVENT', message, { cause: error });
  }
  return toIdentifier(value, role, type);
}

function faultOf(value: unknown): string | undefined {
  if (typeof value === 'number') return 'is a number that cannot be held exactly. Pass it as text';
  if (typeof value !== 'string') return `is of type ${typeof value}. Use text or a number`;
  if (value === '') return 'is empty. Give it a value, or leave it undefined for none';
  if (!fits(value, MAX_IDENTIFIER_BYTES)) {
    return `is over the limit of ${MAX_IDENTIFIER_BYTES} bytes. Use a shorter one, or a hash of it`;
  }
  return value.isWellFormed()
    ? undefined
    : 'holds half a surrogate pair, which UTF-8 cannot store. Use well-formed text';
}
