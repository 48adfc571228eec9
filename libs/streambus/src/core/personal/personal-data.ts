import { configError, StreamBusError } from '../errors.js';
import { APPEND } from '../events/append-mark.js';
import { EntryDecoder } from '../events/decode.js';
import type { EncodedEvent, Owner, PersonalValues } from '../events/entry.js';
import { readEnvelope } from '../events/envelope.js';
import { isSealed, plainData, REVEALED, SEALED, sealsOf } from '../events/personal-fields.js';
import type { Keys, SubjectKey } from './ports.js';
import { sealed, unsealed } from './sealing.js';

type Fields = readonly string[];

/** Encrypts and decrypts one bus's personal data. */
export class PersonalData<Source extends Keys = Keys> {
  private readonly source: Source | undefined;
  private readonly omits: boolean;
  /** Settles once the last call that had to wait has been passed to its `store`. */
  private last: Promise<unknown> | undefined;

  /** Without `keys`, nothing can be encrypted or decrypted. With `'omit'`, entries are read without personal fields. */
  constructor(keys?: Source | 'omit') {
    this.omits = keys === 'omit';
    this.source = keys === 'omit' ? undefined : keys;
  }

  get given(): boolean {
    return this.source !== undefined;
  }

  /** Whether readers get the events that have personal data. */
  get reads(): boolean {
    return this.given || this.omits;
  }

  /** Fails with `INVALID_CONFIG` without a key store. */
  get keys(): Source {
    this.assertGiven();
    return this.source!;
  }

  assertGiven(): void {
    if (!this.given) throw noKeyStore();
  }

  close(): void {
    this.source?.close();
  }

  /** For the boot of a reader whose classes say that it will meet personal data. */
  assertReads(): void {
    if (!this.reads) throw noKeyStore();
  }

  /** Encrypts the events' personal values, then passes the events to `store`, after those of all earlier calls. */
  sealing<Result>(
    events: EncodedEvent[] | Promise<EncodedEvent[]>,
    store: (sealed: EncodedEvent[]) => Promise<Result>,
  ): Promise<Result> {
    const isPlain = Array.isArray(events) && !events.some(({ personal }) => personal);
    if (isPlain && !this.last) return store(events);
    const sealing = Promise.resolve(events).then((given) => (isPlain ? given : this.seal(given)));
    const passed = Promise.allSettled([this.last, sealing]).then(async () => ({ storing: store(await sealing) }));
    const last: Promise<unknown> = Promise.allSettled([passed]).then(
      () => this.last === last && (this.last = undefined),
    );
    this.last = last;
    return passed.then(({ storing }) => storing);
  }

  /**
   * Decrypts the entries' personal values. With a `decoder`, only entries of its types are decrypted. `usedKeys`
   * collects each key by ID, as it was when first used.
   */
  async open<Entry extends Fields>(
    entries: readonly Entry[],
    decoder?: EntryDecoder,
    usedKeys?: Map<string, SubjectKey>,
  ): Promise<(Entry | string[])[]> {
    const sealedOnes = entries.map((fields) => (this.reads ? sealedEntry(fields, decoder) : undefined));
    const ids = sealedOnes.flatMap((entry) => entry?.ids ?? []);
    const keys = this.source && ids.length > 0 ? await this.source.find(ids) : undefined;
    if (usedKeys) for (const key of keys ?? []) if (!usedKeys.has(key.id)) usedKeys.set(key.id, key);
    let next = 0;
    return sealedOnes.map(
      (entry, place) => entry?.open(keys?.slice(next, (next += entry.ids.length))) ?? entries[place]!,
    );
  }

  /** Whether none of these keys has been destroyed, or has come back, since it was fetched. */
  async areCurrent(keys: readonly SubjectKey[]): Promise<boolean> {
    const current = await this.keys.find(keys.map(({ id }) => id));
    return keys.every(({ secret }, place) => !secret === !current[place]!.secret);
  }

  /** Like `open` for one entry, but returns undefined if a key would have to be fetched. */
  openNow(fields: Fields, decoder?: EntryDecoder): Fields | undefined {
    const entry = this.reads ? sealedEntry(fields, decoder) : undefined;
    if (!entry || !this.source) return entry?.open() ?? fields;
    const keys = this.source.peek(entry.ids);
    return keys && entry.open(keys);
  }

  /** Like `open` for one entry. It uses cached keys where it can. */
  async openOne(fields: Fields, decoder?: EntryDecoder): Promise<Fields> {
    return this.openNow(fields, decoder) ?? (await this.open([fields], decoder))[0]!;
  }

  /** Begins to fetch the keys of entries that will be opened one by one. */
  expect(entries: readonly Fields[]): void {
    const ids = this.source
      ? entries.filter(isSealed).flatMap((fields) => FIRST_KEY_ID.exec(fields.at(-1)!)?.[1] ?? [])
      : [];
    if (ids.length > 0) this.source!.find(ids).catch(() => {});
  }

  private async seal(events: EncodedEvent[]): Promise<EncodedEvent[]> {
    const owners = events.flatMap(({ personal = [] }) => personal.flatMap((part) => part.owners));
    const [ids, subjects] = [owners.flatMap(({ keyId }) => keyId ?? []), owners.filter(({ keyId }) => !keyId)];
    const [found, made] = await Promise.all([
      ids.length > 0 ? this.keys.find(ids) : [],
      subjects.length > 0 ? this.keys.keysFor(subjects.map(({ subject }) => subject)) : [],
    ]).then((lists) => lists.map((keys) => keys.values()));
    const keyOf = ({ keyId }: Owner) => (keyId ? found! : made!).next().value!;
    return events.map((event) =>
      event.personal
        ? sealed(
            event,
            event.personal.map((part) => part.owners.map(keyOf)),
          )
        : event,
    );
  }
}

const FIRST_KEY_ID = /"\$personal":\[\["([\w-]+)"/;

function noKeyStore(): StreamBusError {
  return configError(
    'not-available',
    'Personal data needs its key store. Give StreamBusModule the "personalData" option, or the CLI --keys.',
  );
}

/** The entry without its personal fields. */
export function omitted(fields: Fields): Fields {
  return sealedEntry(fields, undefined)?.open() ?? fields;
}

/** The IDs of the keys that an entry needs, and how to open it with them. Undefined if there is nothing to open. */
export function sealedEntry(fields: Fields, decoder?: EntryDecoder) {
  if (!isSealed(fields)) return undefined;
  const { type, data, meta, append } = readEnvelope(fields, {});
  const seals = !decoder || decoder.definitionOf(type) ? sealsOf(meta) : [];
  if (seals.length === 0) return undefined;
  const ids = seals.map(([joined]) => joined.split('+'));

  /** Without keys, the values are left out. */
  function open(keys?: readonly SubjectKey[]): string[] {
    let next = 0;
    const personal = seals.map((seal, place): PersonalValues =>
      keys
        ? unsealed(seal, keys.slice(next, (next += ids[place]!.length)))
        : { owners: [], paths: seal[1], values: seal[1].map(() => undefined) },
    );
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
  return { ids: ids.flat(), open };
}
