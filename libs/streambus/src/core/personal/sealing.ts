import { createCipheriv, createDecipheriv, hash } from 'node:crypto';
import { StreamBusError } from '../errors.js';
import type { EncodedEvent, PersonalValues } from '../events/entry.js';
import { type Seal, withSeals } from '../events/personal-fields.js';
import type { SubjectKey } from './ports.js';

const [KEY_BYTES, IV_BYTES, TAG_BYTES] = [32, 12, 16];

/** Moves an event's personal values into its meta, encrypted. `keys[n]` has the keys of the nth part's owners. */
export function sealed({ personal, ...event }: EncodedEvent, keys: readonly SubjectKey[][]): EncodedEvent {
  const seals = personal!.map(({ paths, values, given = event.data }, place): Seal => {
    const id = keys[place]!.map((key) => key.id).join('+');
    const secret = secretOf(keys[place]!);
    // An owner has been erased since the values were decrypted.
    if (!secret) return [id, paths, ''];
    const text = JSON.stringify(values);
    // The IV hashes the text with the secret's second half. It repeats only for equal text, so it serves as a digest.
    const iv = hash('sha256', secret.toString('hex', KEY_BYTES) + text + given, 'buffer').subarray(0, IV_BYTES);
    const cipher = createCipheriv('aes-256-gcm', secret.subarray(0, KEY_BYTES), iv);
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

/** Decrypts a seal's values. They are null if any of its keys has been destroyed. */
export function unsealed([, paths, box]: Seal, keys: readonly SubjectKey[]): PersonalValues {
  const [secret, owners] = [secretOf(keys), keys.map(({ id, subject }) => ({ subject, keyId: id }))];
  if (!secret || box === '') return { owners, paths, values: paths.map(() => null), erased: true };
  const bytes = Buffer.from(box, 'base64');
  try {
    const decipher = createDecipheriv('aes-256-gcm', secret.subarray(0, KEY_BYTES), bytes.subarray(0, IV_BYTES), {
      authTagLength: TAG_BYTES,
    });
    decipher.setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
    const text = decipher.update(bytes.subarray(IV_BYTES + TAG_BYTES));
    decipher.final();
    return { owners, paths, values: JSON.parse(text.toString()) as unknown[] };
  } catch (cause) {
    throw new StreamBusError(
      'INVALID_EVENT',
      'The personal data of this event is damaged: its key does not open it. Restore the entry, or skip it.',
      { cause, reason: 'stored' },
    );
  }
}

/** Combines several keys into one secret that needs all of them. Undefined if any has been destroyed. */
function secretOf(keys: readonly SubjectKey[]): Buffer | undefined {
  const secrets = keys.flatMap(({ secret }) => secret ?? []);
  if (secrets.length < keys.length) return undefined;
  return secrets.length === 1 ? secrets[0] : hash('sha512', Buffer.concat(secrets), 'buffer');
}
