import { createCipheriv, createDecipheriv, hash } from 'node:crypto';
import { StreamBusError } from '../errors.js';
import type { EncodedEvent, EventMeta, Path, PersonalValues } from '../events/entry.js';
import { SEALED } from '../events/personal-fields.js';
import type { SubjectKey } from './ports.js';

/** One subject's values in an entry's meta: the ID of its key, their paths, and IV, tag and ciphertext in base64. */
export type Seal = [keyId: string, paths: Path[], box: string];

const [KEY_BYTES, IV_BYTES, TAG_BYTES] = [32, 12, 16];

/** Moves an event's personal values into its meta, encrypted. `keys` has the key of each part. */
export function sealed({ personal, ...event }: EncodedEvent, keys: readonly SubjectKey[]): EncodedEvent {
  const seals = personal!.map(({ paths, values }, place): Seal => {
    const { id, secret } = keys[place]!;
    const text = JSON.stringify(values);
    // Made from the text under the secret's second half: it repeats only with the text, and so can stand in for a digest.
    const iv = hash('sha256', secret!.toString('hex', KEY_BYTES) + text + event.data, 'buffer').subarray(0, IV_BYTES);
    const cipher = createCipheriv('aes-256-gcm', secret!.subarray(0, KEY_BYTES), iv);
    const encrypted = cipher.update(text, 'utf8');
    cipher.final();
    return [id, paths, Buffer.concat([iv, cipher.getAuthTag(), encrypted]).toString('base64')];
  });
  const [keyId, , box] = seals[0]!;
  const mark = `.${keyId.slice(0, 4)}.${box.slice(0, 8)}`;
  return {
    ...event,
    meta: withSeals(event.meta, seals),
    digest: event.digest && event.digest + mark,
    // An import's token names its line, and stays the same under a new key.
    once: event.once && {
      ...event.once,
      token: event.once.token + (event.once.token.startsWith('import ') ? '' : mark),
    },
  };
}

export function withSeals(meta: string, seals: unknown): string {
  return `${meta === '' ? '{' : `${meta.slice(0, -1)},`}"${SEALED}":${JSON.stringify(seals)}}`;
}

/** Those of a meta. Another program may have written anything there. */
export function sealsOf(meta: EventMeta): Seal[] {
  const isSeal = (seal: unknown) =>
    Array.isArray(seal) &&
    typeof seal[0] === 'string' &&
    Array.isArray(seal[1]) &&
    seal[1].every(Array.isArray) &&
    typeof seal[2] === 'string';
  const seals = meta[SEALED];
  return Array.isArray(seals) ? (seals.filter(isSeal) as Seal[]) : [];
}

/** Its values, which are null if the key has been destroyed. */
export function unsealed([, paths, box]: Seal, { secret, subject }: SubjectKey): PersonalValues {
  if (!secret) return { subject, paths, values: paths.map(() => null) };
  const bytes = Buffer.from(box, 'base64');
  try {
    const decipher = createDecipheriv('aes-256-gcm', secret.subarray(0, KEY_BYTES), bytes.subarray(0, IV_BYTES), {
      authTagLength: TAG_BYTES,
    });
    decipher.setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
    const text = decipher.update(bytes.subarray(IV_BYTES + TAG_BYTES));
    decipher.final();
    return { subject, paths, values: JSON.parse(text.toString()) as unknown[] };
  } catch (cause) {
    throw new StreamBusError(
      'INVALID_EVENT',
      'The personal data of this event is damaged: its key does not open it. Restore the entry, or skip it.',
      { cause },
    );
  }
}
