import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import ts from 'typescript';
import { buildFolder } from '../../scripts/lib/compiled-path.mjs';
import { connect } from '../support/app.js';
import { type Child, startChild } from '../support/child.js';
import { onCleanup } from '../support/cleanup.js';
import { typeErrors } from '../support/compiler.js';
import { type Database, freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import type { Example } from './fixtures/runner.js';
import { pages, tokensOf } from './pages.js';

const examples: Record<string, string> = Object.fromEntries(
  pages.flatMap((page) =>
    tokensOf(page, 'code')
      .filter(({ lang }) => lang === 'ts')
      .map(({ text }, index) => [`example ${index + 1} of ${page}`, text]),
  ),
);

let errors: Record<string, string[]>;
let runner: Child;
let folder: string;
let redisUrl: string;
let database: Database;

beforeAll(async () => {
  [{ url: redisUrl }, database] = await Promise.all([startRedis(), freshDatabase()]);
  // Below build/, where 'nestjs-streambus' is the compiled source.
  folder = mkdtempSync(join(buildFolder(), 'examples-'));
  onCleanup(() => rmSync(folder, { recursive: true }));
  runner = startChild('test/docs/fixtures/runner.ts', { env: { REDIS_URL: redisUrl, DATABASE_URL: database.url } });
  errors = typeErrors(examples);
}, 180_000);

afterAll(async () => {
  await runner.kill();
  await database.drop();
});

/** The example as JavaScript that reaches only this test's servers, and exports its classes as `classes`. */
function prepare(source: string): string {
  if (/\b(host|sentinels):|\.listen\(/.test(source)) {
    throw new Error('This example has an address that the test cannot replace. Use a URL, or mark it "ts fragment".');
  }
  const local = source
    .replaceAll(/rediss?:\/\/[^'"`]*/g, redisUrl)
    .replaceAll(/postgres(ql)?:\/\/[^'"`]*/g, database.url);
  const classes = [...source.matchAll(/^(?:export )?class (\w+)/gm)].map((match) => match[1]);
  const compilerOptions = {
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.ES2022,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
    useDefineForClassFields: false,
  };
  return ts.transpile(`${local}\nexport const classes = [${classes.join()}];`, compilerOptions);
}

function functionsOf(source: string): Example['functions'] {
  const declarations = [...source.matchAll(/^export (?:async )?function (\w+)\((.*?)\)/gms)];
  return Object.fromEntries(declarations.map(([, name, parameters]) => [name, parameters!.match(/(?<=: )\w+/g) ?? []]));
}

describe.each(Object.entries(examples).map(([name, source], index) => ({ name, source, index })))(
  '$name',
  ({ name, source, index }) => {
    it('compiles', () => expect(errors[name]).toEqual([]));

    it('runs', async () => {
      const file = join(folder, `${index}.js`);
      writeFileSync(file, prepare(source));
      await connect(redisUrl).flushall();
      await runner.waitFor('it is ready', ({ ready }) => ready);
      runner.send({
        file,
        hasBus: /StreamBusModule\.forRoot/.test(source),
        functions: functionsOf(source),
      } satisfies Example);
      expect(await runner.waitFor('it has run', (message) => message.file === file)).toEqual({ file });
    });
  },
);
