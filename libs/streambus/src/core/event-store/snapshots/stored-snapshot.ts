import { createCipheriv, createDecipheriv, hash, randomBytes } from 'node:crypto';
import type { SubjectKey } from '../../personal/ports.js';

// A snapshot is stored as `<encrypted state> <version> <entry> <removed> <key IDs>`. The cipher's key is derived from
// the other fields, the context and the subjects' secrets. So decryption fails if the snapshot is damaged, belongs to
// other code or another key, or holds an erased subject's data; after an erasure nobody can read it.

/** Where in its key's history a snapshot was taken. */
export interface Position {
  version: number;
  /** The `entryMark` of the event with that version. */
  entry: string;
  /** How many entries had been removed from its stream, from outside the bus. */
  removed: number;
}

const [IV_BYTES, TAG_BYTES] = [12, 16];

/** Identifies an entry by ID and content. After a failover to a server with a slow clock, an ID can be reused. */
export function entryMark({ id, fields }: { id: string; fields: readonly string[] | undefined }): string {
  return `${id}/${hash('sha256', JSON.stringify(fields ?? []), 'base64url').slice(0, 12)}`;
}

export function pack(context: string, at: Position, keys: readonly SubjectKey[], state: Buffer): string {
  const header = [at.version, at.entry, at.removed, ...keys.map(({ id }) => id)];
  const iv = randomBytes(IV_BYTES);
  const cipher = createCipheriv('aes-256-gcm', cipherKey(context, header, keys), iv);
  const encrypted = Buffer.concat([cipher.update(state), cipher.final()]);
  return [Buffer.concat([iv, cipher.getAuthTag(), encrypted]).toString('base64'), ...header].join(' ');
}

/** The IDs of the subjects' keys that `unpack` needs. */
export function keyIdsOf(stored: string): string[] {
  return stored.split(' ').slice(4);
}

/** Throws unless it was packed with this context and these secrets. */
export function unpack(context: string, stored: string, keys: readonly SubjectKey[]): Position & { bytes: Buffer } {
  const [box, ...header] = stored.split(' ');
  const bytes = Buffer.from(box!, 'base64');
  const decipher = createDecipheriv('aes-256-gcm', cipherKey(context, header, keys), bytes.subarray(0, IV_BYTES), {
    authTagLength: TAG_BYTES,
  }).setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
  const state = Buffer.concat([decipher.update(bytes.subarray(IV_BYTES + TAG_BYTES)), decipher.final()]);
  return { version: Number(header[0]), entry: header[1]!, removed: Number(header[2]), bytes: state };
}

function cipherKey(context: string, header: readonly (string | number)[], keys: readonly SubjectKey[]): Buffer {
  const secrets = keys.map(({ secret }) => secret?.toString('base64') ?? 'erased');
  return hash('sha256', JSON.stringify([context, header.join(' '), secrets]), 'buffer');
}
