import { PermanentError, reworded, StreamBusError } from '../errors.js';
import { describeFailure, type Failure } from '../reporting/failure.js';
import type { PersonalValues } from './entry.js';
import { HIDDEN, revealedIn } from './personal-fields.js';

/** A value shorter than this is matched only as a whole word, since it could occur inside any word. */
const MIN_PART_LENGTH = 4;

/** The strings and numbers in personal values. Property names are included if they look like data, not like code. */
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
      // A longer value would not fit into a pattern, or into a message.
      const source = form.slice(0, 8_000).replaceAll(/[$()*+.?[\\\]^{|}]/g, '\\$&');
      return form.length < MIN_PART_LENGTH ? `(?<![a-z\\d])${source}(?![a-z\\d])` : source;
    });
  return sources.length > 0 ? new RegExp(sources.join('|'), 'gi') : undefined;
}

/** Describes a thrown value, with the personal values of these entries hidden. */
export function failureWithoutPersonalData(thrown: unknown, entries: readonly (readonly string[])[]): Failure {
  return hiding(thrown, entries.flatMap(revealedIn));
}

/** A replacement for `thrown` that contains none of these personal values. */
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
