import type { Path, PersonalValues } from '../events/entry.js';
import { textsOf } from '../personal/personal-data.js';

/** Shorter text counts only as a whole value, since it may be part of anything. */
const MIN_PART_LENGTH = 5;

/** Where a state holds text that is, or contains, a personal value that the instance has been given, and whose that is. */
export function personalInState(
  state: unknown,
  known: readonly PersonalValues[],
  above: Path,
): Omit<PersonalValues, 'values'>[] {
  const owners = known.flatMap(({ subject, values }) => textsOf(values).map((text) => ({ subject, text })));
  const bySubject = new Map<string, Path[]>();

  function visit(value: unknown, path: Path): void {
    if (typeof value === 'object' && value !== null) {
      for (const [step, inner] of Object.entries(value)) visit(inner, [...path, step]);
    } else if (typeof value === 'string') {
      const owner = owners.find(({ text }) => (text.length < MIN_PART_LENGTH ? value === text : value.includes(text)));
      if (owner) bySubject.set(owner.subject, [...(bySubject.get(owner.subject) ?? []), path]);
    }
  }
  if (owners.length > 0) visit(state, above);
  return Array.from(bySubject, ([subject, paths]) => ({ subject, paths }));
}
