import { PermanentError, reworded, StreamBusError } from '../errors.js';
import { describeFailure, type Failure } from '../reporting/failure.js';
import type { PersonalValues } from './entry.js';
import { HIDDEN, revealedIn } from './personal-fields.js';

/** Shorter text counts only as a whole word, since it may be part of anything. */
const MIN_PART_LENGTH = 4;

/** The texts and numbers of personal values. The names of an object's properties count where they may be values too. */
export function textsOf(value: unknown): string[] {
  if (typeof value === 'string' || typeof value === 'number') return value === '' ? [] : [String(value)];
  if (typeof value !== 'object' || value === null) return [];
  const names = Array.isArray(value) ? [] : Object.keys(value).filter((name) => !/^[a-z][a-zA-Z_]*\d?$/.test(name));
  return [...names, ...Object.values(value).flatMap(textsOf)];
}

/** Matches each value in any case, and as JSON or a URL would write it. Undefined if there is none. */
export function patternOf(values: unknown): RegExp | undefined {
  const forms = textsOf(values).flatMap((text) => {
    const plain = text.trim();
    return [plain, JSON.stringify(plain).slice(1, -1), encodeURIComponent(plain.toWellFormed())];
  });
  const sources = [...new Set(forms)]
    .filter((form) => form !== '')
    .sort((a, b) => b.length - a.length)
    .map((form) => {
      // A longer one would not fit into a pattern, or into a message.
      const source = form.slice(0, 8_000).replaceAll(/[$()*+.?[\\\]^{|}]/g, '\\$&');
      return form.length < MIN_PART_LENGTH ? `(?<![a-z\\d])${source}(?![a-z\\d])` : source;
    });
  return sources.length > 0 ? new RegExp(sources.join('|'), 'gi') : undefined;
}

/** A failure without the personal values of the entries that it is about. */
export function failureWithoutPersonalData(thrown: unknown, entries: readonly (readonly string[])[]): Failure {
  return hiding(thrown, entries.flatMap(revealedIn));
}

/** What to throw in place of `thrown`, so that it holds none of these values. */
export function withoutValues(thrown: unknown, personal: readonly Pick<PersonalValues, 'values'>[]): unknown {
  if (personal.length === 0) return thrown;
  const failure = hiding(thrown, personal);
  if (!(thrown instanceof StreamBusError))
    return Object.assign(thrown instanceof PermanentError ? new PermanentError() : new Error(), failure);
  return failure.message === thrown.message && !thrown.cause
    ? thrown
    : Object.assign(reworded(thrown, failure.message), { cause: undefined });
}

function hiding(thrown: unknown, personal: readonly Pick<PersonalValues, 'values'>[]): Failure {
  const pattern = patternOf(personal.map(({ values }) => values));
  return describeFailure(thrown, pattern && ((text) => text.replaceAll(pattern, HIDDEN)));
}
