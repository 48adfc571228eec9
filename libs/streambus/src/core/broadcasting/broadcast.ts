import { type EncodedEvent, entryFields } from '../events/entry.js';

/** Sends events to whoever listens now. */
export interface Broadcaster {
  /** Resolves to the number of processes that got it. */
  send(event: EncodedEvent): Promise<number>;
}

/** A broadcast as it travels: the fields that a stream entry would have, as a JSON array. */
export function toMessage({ type, data, meta }: EncodedEvent): string {
  return JSON.stringify(entryFields(type, data, undefined, undefined, meta || undefined));
}

/** Parses a broadcast. A malformed message gives no fields, which then reads as an invalid entry. */
export function fieldsOfMessage(message: string): string[] {
  try {
    const fields: unknown = JSON.parse(message);
    return Array.isArray(fields) && fields.length % 2 === 0 && fields.every((field) => typeof field === 'string')
      ? fields
      : [];
  } catch {
    return [];
  }
}
