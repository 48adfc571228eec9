import { type Envelope, readEnvelope } from '../../core/events/envelope.js';
import type { StreamRef } from '../../core/log/log.js';
import type { BusEnv } from '../../redis/bus-env.js';

/** An entry's envelope. Undefined if the entry has been deleted or trimmed. */
export async function readEntry(env: BusEnv, stream: StreamRef, id: string): Promise<Envelope | undefined> {
  const fields = await env.log.entry(stream, id);
  return fields && readEnvelope(await shown(env, fields), stream.topic);
}

/** An entry as an operator may see it: decrypted only if `reveals` is set. */
export async function shown({ reveals, personal }: BusEnv, fields: string[]): Promise<string[]> {
  return reveals ? (await personal.open([fields]))[0]! : fields;
}

/** The business ID that the publisher recorded. Another program's entry may have one that only its class can derive. */
export function businessIdOf(envelope: Envelope | undefined): string | null {
  const businessId: unknown = envelope?.meta.businessId;
  return typeof businessId === 'string' || typeof businessId === 'number' ? String(businessId) : null;
}

export function isoTime(epochMs: number): string {
  // Another program may choose IDs beyond the range of a Date.
  return new Date(Math.min(epochMs, 8.64e15)).toISOString();
}
