/** The payload and meta of one event, as JSON. */
export const MAX_EVENT_BYTES = 1024 * 1024;
/** A key or a business ID, as UTF-8. */
export const MAX_IDENTIFIER_BYTES = 512;
export const MAX_NESTING = 64;
/** The limit for one `publishAll`, which runs as a single script and blocks Redis meanwhile. */
export const MAX_CALL_EVENTS = 100_000;
export const MAX_CALL_BYTES = 256 * 1024 * 1024;

/** Whether the text takes at most this many bytes as UTF-8. Most text is too short to need measuring. */
export function fits(text: string, bytes: number): boolean {
  return text.length * 3 <= bytes || Buffer.byteLength(text) <= bytes;
}
