import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import ts from 'typescript';
import { releaseSource } from '../../scripts/lib/release.mjs';
import { projectRoot, runChild } from '../support/child.js';

/** Each declaration of a report, with its members, the places of its parameters and its literal choices, as paths. */
function namesIn(report: string): Set<string> {
  const names = new Set<string>();
  function visit(node: any, parent: string): void {
    const step = ts.isParameter(node)
      ? `parameter ${node.parent.parameters.indexOf(node) + 1}`
      : ts.isTypeParameterDeclaration(node)
        ? undefined
        : (node.name?.getText() ??
          (ts.isStringLiteral(node) && ts.isLiteralTypeNode(node.parent) ? node.getText() : undefined));
    const path = step ? `${parent} ${step}`.trim() : parent;
    if (step) names.add(path);
    if (step && ts.getCombinedModifierFlags(node) & ts.ModifierFlags.Export) names.add(`export ${path}`);
    // What `Pick` takes are names of another type's members, and no choices.
    if (ts.isTypeReferenceNode(node) && node.typeName.getText() === 'Pick') visit(node.typeArguments![0], path);
    else if (!ts.isImportDeclaration(node)) ts.forEachChild(node, (child) => visit(child, path));
  }
  visit(ts.createSourceFile('report.ts', /```ts([^]*)```/.exec(report)![1], ts.ScriptTarget.Latest, true), '');
  return names;
}

const missing = (released: Iterable<string>, today: Set<string>) => [...released].filter((name) => !today.has(name));
const reportOf = (root: string, file: string) => readFileSync(join(root, 'api', file), 'utf8');

const REMOVED = ['onWarning'];

it.each(REMOVED)('has the upgrade step for %s in the changelog', (name) => {
  expect(readFileSync(join(projectRoot, 'CHANGELOG.md'), 'utf8')).toContain(`\`${name}\``);
});

it.each(readdirSync(join(releaseSource, 'api')))('keeps all else that the released %s declares', (file) => {
  const released = namesIn(reportOf(releaseSource, file));
  expect(released.size).toBeGreaterThan(0);
  const gone = missing(released, namesIn(reportOf(projectRoot, file)));
  expect(gone.filter((path) => !REMOVED.some((name) => path.includes(name)))).toEqual([]);
});

it.each([
  ['export class BusAdmin', 'class BusAdmin', 'export BusAdmin'],
  ['pause(group: string)', 'pause()', 'BusAdmin pause parameter 1'],
  ['heldKeys: number;', '', 'GroupStatus heldKeys'],
  ["| 'TIMEOUT' ", '', "StreamBusErrorCode 'TIMEOUT'"],
])('notices when "%s" becomes "%s"', (before, after, lost) => {
  const report = reportOf(releaseSource, 'main.api.md');
  expect(missing(namesIn(report), namesIn(report.replace(before, after)))).toEqual([lost]);
});

it("keeps the released CLI's commands and flags", async () => {
  const [released, today] = await Promise.all(
    [true, false].map(
      async (release) => (await runChild('test/compatibility/fixtures/surface.ts', { release })).messages[0].names,
    ),
  );
  expect(released).toContain('streambus dlq redrive --key');
  expect(missing(released, new Set(today))).toEqual([]);
});
