import { configError, PermanentError } from '../errors.js';
import { APPEND } from '../events/append-mark.js';
import type { EntryDecoder } from '../events/decode.js';
import { metaJson } from '../events/encode.js';
import { type EncodedEvent, entryFields, type EventMeta, type PersonalValues } from '../events/entry.js';
import { readEnvelope } from '../events/envelope.js';
import { HIDDEN, plainData, SEALED } from '../events/personal-fields.js';
import { describeFailure, type Failure } from '../reporting/failure.js';
import { KeyCache, type KeyCacheParts } from './key-cache.js';
import type { SubjectKey } from './ports.js';
import { sealed, sealsOf, unsealed } from './sealing.js';

type Fields = readonly string[];

/** On the fields that `open` has given: what was put back into them. */
const REVEALED = Symbol('revealed');
type Opened = Fields & { [REVEALED]?: PersonalValues[] };

const FIRST_KEY_ID = /"\$personal":\[\["([\w-]+)"/;

/** Encrypts and decrypts one bus's personal data. Without a key store, whatever needs one fails with `INVALID_CONFIG`. */
export class PersonalData {
  private readonly cache: KeyCache | undefined;
  /** Settles once the last call that had to wait has been passed on. */
  private last: Promise<unknown> | undefined;

  constructor(parts?: KeyCacheParts) {
    this.cache = parts && new KeyCache(parts);
  }

  get given(): boolean {
    return this.cache !== undefined;
  }

  get keys(): KeyCache {
    this.assertGiven();
    return this.cache!;
  }

  close(): void {
    this.cache?.store.close();
  }

  assertGiven(): void {
    if (this.cache) return;
    throw configError(
      'not-available',
      'Personal data needs its key store. Give StreamBusModule the "personalData" option, or the CLI --keys.',
    );
  }

  /** Passes the events to `store` sealed, and after those of all earlier calls. */
  sealing<Result>(
    events: EncodedEvent[],
    store: (sealed: EncodedEvent[]) => Promise<Result>,
    imported = false,
  ): Promise<Result> {
    const isPlain = !events.some(
      ({ personal, meta }) => personal ?? (imported && this.given && isSealed(['meta', meta])),
    );
    if (isPlain && !this.last) return store(events);
    const sealing = isPlain ? Promise.resolve(events) : this.seal(events, imported);
    const passed = Promise.allSettled([this.last, sealing]).then(async () => ({ storing: store(await sealing) }));
    const last: Promise<unknown> = Promise.allSettled([passed]).then(
      () => this.last === last && (this.last = undefined),
    );
    this.last = last;
    return passed.then(({ storing }) => storing);
  }

  /**
   * The entries as they would be without encryption. With a decoder, only those whose class has `@Personal` fields.
   * `usedKeys` collects each key by its ID, as it was when it was first used.
   */
  async open<Entry extends Fields>(
    entries: readonly Entry[],
    decoder?: EntryDecoder,
    usedKeys?: Map<string, SubjectKey>,
  ): Promise<(Entry | string[])[]> {
    const sealedOnes = entries.map((fields) => sealedEntry(fields, decoder));
    const ids = sealedOnes.flatMap((entry) => entry?.ids ?? []);
    if (ids.length === 0) return [...entries];
    const keys = await this.keys.find(ids);
    if (usedKeys) for (const key of keys) if (!usedKeys.has(key.id)) usedKeys.set(key.id, key);
    let next = 0;
    return sealedOnes.map(
      (entry, place) => entry?.open(keys.slice(next, (next += entry.ids.length))) ?? entries[place]!,
    );
  }

  /** Whether none of these keys has been destroyed, or has come back, since it was fetched. */
  async areCurrent(keys: readonly SubjectKey[]): Promise<boolean> {
    const current = await this.keys.find(keys.map(({ id }) => id));
    return keys.every(({ secret }, place) => !secret === !current[place]!.secret);
  }

  /** As `open` for one entry, or undefined if it would have to wait. */
  openNow(fields: Fields, decoder: EntryDecoder): Fields | undefined {
    const entry = sealedEntry(fields, decoder);
    if (!entry) return fields;
    const keys = this.cache?.peek(entry.ids);
    return keys && entry.open(keys);
  }

  /** Begins to fetch the keys of entries that will be opened one by one. */
  expect(entries: readonly Fields[]): void {
    const ids = entries.filter(isSealed).flatMap((fields) => FIRST_KEY_ID.exec(fields.at(-1)!)?.[1] ?? []);
    if (ids.length > 0) this.cache?.find(ids).catch(() => {});
  }

  /** An imported event that is sealed already gets this namespace's key, so that an erasure here reaches it. */
  private async reopened(event: EncodedEvent): Promise<EncodedEvent> {
    if (!isSealed(['meta', event.meta])) return event;
    const { [SEALED]: _, ...meta } = JSON.parse(event.meta) as EventMeta;
    const [opened] = await this.open([entryFields(event.type, event.data, undefined, undefined, event.meta)]);
    const personal = revealedIn(opened!);
    // What has been erased is sealed as the nulls that it is, and so no longer needs its destroyed key.
    return personal.length > 0 ? { ...event, meta: metaJson(undefined, meta), personal } : event;
  }

  private async seal(given: EncodedEvent[], imported: boolean): Promise<EncodedEvent[]> {
    const events = imported ? await Promise.all(given.map((event) => this.reopened(event))) : given;
    const keys = await this.keys.keysFor(events.flatMap(({ personal = [] }) => personal.map(({ subject }) => subject)));
    let next = 0;
    return events.map((event) =>
      event.personal ? sealed(event, keys.slice(next, (next += event.personal.length))) : event,
    );
  }
}

/** The IDs of the keys that an entry needs, and how to open it with them. Undefined if there is nothing to open. */
function sealedEntry(fields: Fields, decoder: EntryDecoder | undefined) {
  if (!isSealed(fields)) return undefined;
  const { type, data, meta, append } = readEnvelope(fields, {});
  const seals = !decoder || decoder.definitionOf(type)?.subjectOf ? sealsOf(meta) : [];
  if (seals.length === 0) return undefined;

  function open(keys: readonly SubjectKey[]): string[] {
    const personal = seals.map((seal, place) => unsealed(seal, keys[place]!));
    const opened = fields.slice();
    opened[fields.findLastIndex((text, at) => at % 2 === 0 && text === 'data') + 1] = plainData({
      data: data!,
      personal,
    });
    meta[SEALED] = undefined;
    meta[APPEND] = append;
    opened[opened.length - 1] = JSON.stringify(meta);
    return Object.defineProperty(opened, REVEALED, { value: personal });
  }
  return { ids: seals.map(([id]) => id), open };
}

export function isSealed(fields: Fields): boolean {
  return fields.at(-2) === 'meta' && fields.at(-1)!.includes(`"${SEALED}"`);
}

/** The personal values in fields that have been opened. */
export function revealedIn(fields: Opened): PersonalValues[] {
  return fields[REVEALED] ?? [];
}

export function textsOf(value: unknown): string[] {
  if (typeof value === 'object' && value !== null) return Object.values(value).flatMap(textsOf);
  return typeof value === 'string' && value !== '' ? [value] : [];
}

/** A failure without the personal values of the entries that it is about. */
export function failureWithoutPersonalData(thrown: unknown, entries: readonly Fields[]): Failure {
  return hiding(thrown, entries.flatMap(revealedIn));
}

/** What to throw in place of `thrown`, so that it holds none of these values. */
export function withoutValues(thrown: unknown, personal: readonly PersonalValues[]): unknown {
  if (personal.length === 0) return thrown;
  return Object.assign(thrown instanceof PermanentError ? new PermanentError() : new Error(), hiding(thrown, personal));
}

function hiding(thrown: unknown, personal: readonly PersonalValues[]): Failure {
  const { message, stack } = describeFailure(thrown);
  const texts = textsOf(personal.map(({ values }) => values)).sort((a, b) => b.length - a.length);
  const hide = (text: string) => texts.reduce((rest, value) => rest.replaceAll(value, HIDDEN), text);
  return stack === undefined ? { message: hide(message) } : { message: hide(message), stack: hide(stack) };
}
