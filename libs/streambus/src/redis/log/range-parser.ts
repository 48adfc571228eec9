import type { LogEntry } from '../../core/log/log.js';

const [ARRAY, RETURN, ZERO] = [0x2a, 0x0d, 0x30];
/** Longer texts seldom repeat, and take as long to compare as to decode. */
const SHORT_BYTES = 48;

/** Turns the bytes of XRANGE replies into entries, however the network has cut them. */
export class RangeParser {
  private chunks: Buffer[] = [];
  /** How many more bytes it needs, at least, before another try. */
  private lacking = 0;
  private bytes: Buffer = Buffer.alloc(0);
  private at = 0;
  private reply: { length: number; entries: LogEntry[] } | undefined;
  private lastFields: string[] = [];

  constructor(private readonly onReply: (entries: LogEntry[]) => void) {}

  /** At a reply that is no list, such as an error, its work ends, and it gives the bytes from there on. */
  write(chunk: Buffer): Buffer | undefined {
    this.chunks.push(chunk);
    if ((this.lacking -= chunk.length) > 0) return undefined;
    const bytes = (this.bytes = this.chunks.length === 1 ? chunk : Buffer.concat(this.chunks));
    let done = (this.at = 0);
    while (this.at < bytes.length) {
      if (!this.reply && bytes[this.at] !== ARRAY) return bytes.subarray(this.at);
      if (!this.step()) break;
      done = this.at;
    }
    this.lacking = this.at - bytes.length;
    this.chunks = done < bytes.length ? [bytes.subarray(done)] : [];
    return undefined;
  }

  /** Reads a reply's length, or its next entry. False if the bytes end before that does. */
  private step(): boolean {
    const length = this.length();
    const entry = this.reply && this.entry();
    if (this.ranOut) return false;
    const reply = (this.reply ??= { length, entries: [] });
    if (entry) reply.entries.push(entry);
    if (reply.entries.length < reply.length) return true;
    this.reply = undefined;
    this.onReply(reply.entries);
    return true;
  }

  private entry(): LogEntry {
    const id = this.text(undefined);
    const { lastFields } = this;
    const length = this.length();
    const fields = lastFields.slice(0, length);
    for (let place = 0; place < length && !this.ranOut; place++) fields[place] = this.text(lastFields[place]);
    if (!this.ranOut) this.lastFields = fields;
    return { id, fields };
  }

  /** Field names and types repeat from one entry to the next, and then need no decoding. */
  private text(likely: string | undefined): string {
    const length = this.length();
    const { bytes, at: start } = this;
    if (!this.ranOut) this.at += length + 2;
    if (this.ranOut) return '';
    if (length !== likely?.length || length > SHORT_BYTES) return bytes.toString(undefined, start, start + length);
    let place = length - 1;
    while (place >= 0 && bytes[start + place]! < 0x80 && bytes[start + place] === likely.charCodeAt(place)) place--;
    return place < 0 ? likely : bytes.toString(undefined, start, start + length);
  }

  /** Of a list or a text: its line is a sign, digits, CR and LF. */
  private length(): number {
    if (this.ranOut) return 0;
    const { bytes } = this;
    let at = this.at + 1;
    let length = 0;
    while (at < bytes.length && bytes[at] !== RETURN) length = 10 * length + bytes[at++]! - ZERO;
    this.at = Math.min(at + 2, bytes.length + 1);
    return length;
  }

  private get ranOut(): boolean {
    return this.at > this.bytes.length;
  }
}
