import type { Field, Fields, TypeShape } from './type-shape.js';

/** A difference that stops, or may stop, a reader from reading a publisher's events. */
export interface Difference {
  /** True if the reader is certain to break; false if that is unknown. */
  breaks: boolean;
  field?: string;
  /** `cause` and `remedy` are fragments, which the caller puts into sentences. */
  cause: string;
  remedy: string;
}

/** What a service does with encrypted fields. */
export type PersonalAccess = 'keys' | 'omit' | 'none';

const TEST_IT = "Test the reader with the publisher's events";

export function differences(published: TypeShape, read: TypeShape, access: PersonalAccess): Difference[] {
  const breaking = (cause: string, remedy: string) => [{ breaks: true, cause, remedy }];
  const unknown = (cause: string, remedy: string) => [{ breaks: false, cause, remedy }];
  if (!read.names.includes(published.storeAs)) {
    const known = published.names.find((name) => read.names.includes(name))!;
    return breaking(
      `it is stored as "${published.storeAs}", a name that the reader does not know`,
      `Publish with storeAs: '${known}' until the reader knows both names`,
    );
  }
  if (published.schema > read.schema)
    return breaking(
      `it has schema ${published.schema}, and the reader knows ${read.schema}`,
      'Deploy the reader with the new schema first',
    );
  if (published.schema < read.readsFrom)
    return breaking(
      `it has schema ${published.schema}, which the reader has no upcast for`,
      'Give the reader that upcast',
    );
  return [...personalDifferences(published, read, access), ...ruleDifferences()];

  function ruleDifferences(): Difference[] {
    if (published.schema < read.schema)
      return unknown(`the reader's upcast lifts it from schema ${published.schema}`, TEST_IT);
    if (published.fields && read.fields) return [...fieldDifferences(published.fields, read.fields)];
    return unknown(
      `the ${published.fields ? 'reader' : 'publisher'} has no rules for it that can be read`,
      'Give the class rules of class-validator, or a Standard Schema that has a JSON Schema',
    );
  }
}

function personalDifferences(published: TypeShape, read: TypeShape, access: PersonalAccess): Difference[] {
  const declared = Object.keys(read.fields ?? {}).map((path) => path.replaceAll('[]', ''));
  return (published.personal ?? []).flatMap((field): Difference[] => {
    if (access === 'none') {
      const remedy = `Deploy the reader with "personalData" first: the key store, or 'omit'`;
      return [{ breaks: true, field, cause: "it is personal data, and the reader's service has no key store", remedy }];
    }
    if (read.personal?.includes(field) || !declared.includes(field)) return [];
    const cause = `it is personal data, which the reader does not expect ${access === 'omit' ? 'to be left out' : 'to be null after an erasure'}`;
    return [
      { breaks: true, field, cause, remedy: 'Have the reader mark it @Personal first, and do without its value' },
    ];
  });
}

function* fieldDifferences(published: Fields, read: Fields): Generator<Difference> {
  const given = new Map(Object.entries(published));
  for (const [field, wanted] of Object.entries(read)) {
    const parent = field === '' ? undefined : given.get(parentOf(field));
    if (field !== '' && !parent) continue;
    const found = given.get(field);
    const difference = found ? compare(found, wanted) : missing(field, parent!, wanted);
    if (difference) yield { ...difference, field: field || undefined };
    if (difference && (difference.breaks || !found?.types)) given.delete(field);
  }
  for (const field of given.keys()) {
    if (field === '' || Object.hasOwn(read, field) || read[parentOf(field)]?.lists !== 'closed') continue;
    yield {
      breaks: true,
      field,
      cause: 'the reader refuses fields that it does not know',
      remedy: 'Have the reader take it first',
    };
  }
}

function parentOf(path: string): string {
  return path.endsWith('[]') ? path.slice(0, -2) : path.slice(0, Math.max(0, path.lastIndexOf('.')));
}

function missing(field: string, parent: Field, wanted: Field): Difference | undefined {
  if (!parent.lists || field.endsWith('[]'))
    return { breaks: false, cause: 'the publisher has no rules for it', remedy: TEST_IT };
  if (wanted.optional) return undefined;
  return {
    breaks: true,
    cause: "the reader requires it, and the publisher's class has no such field with a rule",
    remedy: 'Keep publishing it, or make it optional in the reader first',
  };
}

function compare(found: Field, wanted: Field): Difference | undefined {
  const takes = (type: string) =>
    wanted.types!.includes(type) || (type === 'integer' && wanted.types!.includes('number'));
  if (wanted.types && found.types && !found.types.every(takes)) {
    const cause = `it is published as ${found.types.join(' or ')}, and the reader takes ${wanted.types.join(' or ')}`;
    return {
      breaks: true,
      cause,
      remedy: 'Add a new field, or raise "schema" and deploy the reader with an upcast first',
    };
  }
  if (found.optional && !wanted.optional) {
    const remedy = 'Keep it required, or make it optional in the reader first';
    return { breaks: true, cause: 'the reader requires it, and the publisher may leave it out', remedy };
  }
  const added = wanted.values && found.values?.find((value) => !wanted.values!.includes(value));
  if (added !== undefined)
    return {
      breaks: true,
      cause: `it may be ${JSON.stringify(added)}, which the reader refuses`,
      remedy: 'Have the reader take that value first',
    };
  const bounds = Object.entries(wanted.bounds ?? {});
  for (const [keyword, bound] of bounds) {
    const given = found.bounds?.[keyword] ?? bound;
    if (/max/i.test(keyword) ? given <= bound : given >= bound) continue;
    return {
      breaks: true,
      cause: `its ${keyword} is ${given}, and the reader's ${bound}`,
      remedy: "Widen the reader's bound first",
    };
  }
  if (found.null && !wanted.null && wanted.types)
    return {
      breaks: found.null === 'stated',
      cause: 'it may be null, which the reader refuses',
      remedy: 'Have the reader take null',
    };
  const unmatched = [
    ...bounds.flatMap(([keyword]) => (found.bounds?.[keyword] === undefined ? keyword : [])),
    ...(wanted.types && !found.types ? ['type'] : []),
    ...(wanted.values && !found.values ? ['enum'] : []),
    ...(wanted.rules ?? []).filter((rule) => !found.rules?.includes(rule)).map((rule) => rule.split(' ')[0]!),
  ];
  if (unmatched.length === 0) return undefined;
  return {
    breaks: false,
    cause: `the publisher does not have the same rule as the reader (${unmatched.join(', ')})`,
    remedy: TEST_IT,
  };
}
