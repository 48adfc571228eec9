import { type Node, parse } from 'acorn';
import { simple } from 'acorn-walk';
import { analyze } from 'eslint-scope';

/** A name that a function takes from outside itself, and the members that it reads of it: none if it uses the value whole. */
export interface FreeName {
  name: string;
  members: string[] | undefined;
}

const OPTIONS = {
  ecmaVersion: 'latest',
  ranges: true,
  allowSuperOutsideMethod: true,
  allowImportExportEverywhere: true,
  checkPrivateFields: false,
} as const;

/** In the order of their first use. Throws if the text is no function, class or method. */
export function freeNamesOf(source: string): FreeName[] {
  const tree = treeOf(source);
  const memberOf = new Map<unknown, string>();
  simple(tree, {
    MemberExpression({ object, property, computed }) {
      if (!computed && property.type === 'Identifier') memberOf.set(object, property.name);
    },
  });
  const scopes = analyze(tree as never, { ecmaVersion: 2022, sourceType: 'module', fallback: 'iteration' });
  const names = new Map<string, string[] | undefined>();
  for (const { identifier } of scopes.globalScope!.through) {
    const [earlier, member] = [names.has(identifier.name) ? names.get(identifier.name) : [], memberOf.get(identifier)];
    names.set(identifier.name, earlier && member !== undefined ? [...new Set([...earlier, member])] : undefined);
  }
  return Array.from(names, ([name, members]) => ({ name, members }));
}

function treeOf(source: string): Node {
  try {
    return parse(`(${source}\n)`, OPTIONS);
  } catch {
    return parse(`({${source}\n})`, OPTIONS);
  }
}
