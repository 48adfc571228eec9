import { spawn } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { signalWhenOrphaned } from '../../scripts/lib/orphans.mjs';
import { readManifest } from '../../scripts/lib/project.mjs';
import { Child, projectRoot } from '../support/child.js';
import { onCleanup, onFileCleanup } from '../support/cleanup.js';

export interface Setup {
  nest: 11 | 12;
  type: 'commonjs' | 'module';
  compiler: 'tsc' | 'swc';
  platform: 'express' | 'fastify';
}

const COMPILER_OPTIONS = {
  module: 'nodenext',
  target: 'es2023',
  types: ['node'],
  rootDir: 'src',
  outDir: 'dist',
  strict: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
};

/** A folder outside the checkout, removed after the file. */
export function temporaryFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'streambus-package-'));
  onFileCleanup(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Runs programs in a folder. */
export function shellIn(cwd: string, env: Record<string, string> = {}) {
  function start(program: string, ...args: string[]): Child {
    const spawned = spawn(program, args, { cwd, env: { ...process.env, ...env } });
    signalWhenOrphaned(spawned, 'SIGKILL');
    const child = new Child(spawned);
    onCleanup(() => child.kill());
    return child;
  }

  /** Gives stdout, or fails with all the output. */
  async function run(program: string, ...args: string[]): Promise<string> {
    const child = start(program, ...args);
    const { code } = await child.exited;
    if (code === 0) return child.stdout;
    throw new Error(`${program} ${args.join(' ')} ended with ${code}:\n${child.stdout}${child.stderr}`);
  }

  return { start, run };
}

/** The lowest version of each peer that package.json allows. */
export function lowestPeers(): Record<string, string> {
  const ranges = Object.entries<string>(readManifest().peerDependencies);
  return Object.fromEntries(
    ranges.map(([peer, range]) => {
      const versions = range.split(' || ').map((part) => /^\^(\d+\.\d+\.\d+)$/.exec(part)?.[1]);
      if (versions.includes(undefined)) throw new Error(`Write the range of ${peer} as "^1.2.3 || ^2.0.0".`);
      return [peer, versions.toSorted((a, b) => a!.localeCompare(b!, 'en', { numeric: true }))[0]!];
    }),
  );
}

/** Makes a project of the files in ./lowest, with the package from `source` and exactly these peers, and builds it. */
export async function appWithPeers(source: string, peers: Record<string, string>): Promise<string> {
  const folder = temporaryFolder();
  const write = (file: string, value: object) => writeFileSync(join(folder, file), JSON.stringify(value));
  cpSync(join(projectRoot, 'test/package/lowest'), join(folder, 'src'), { recursive: true });
  const ours = readManifest().devDependencies;
  const helpers = ['@opentelemetry/sdk-trace-base', '@types/node', '@types/pg'].map((name) => [name, ours[name]]);
  write('package.json', {
    private: true,
    type: 'module',
    dependencies: {
      'nestjs-streambus': source,
      ...peers,
      '@nestjs/platform-express': peers['@nestjs/core'],
      ...Object.fromEntries(helpers),
    },
  });
  // The "exports" of early rxjs 7 leave out its types.
  const paths = { rxjs: ['./node_modules/rxjs/dist/types/index.d.ts'] };
  write('tsconfig.json', { compilerOptions: { ...COMPILER_OPTIONS, skipLibCheck: true, paths } });

  const { run } = shellIn(folder);
  await run('npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', '--strict-peer-deps');
  await run(join(projectRoot, 'node_modules/.bin/tsc'));
  return folder;
}

/** Makes a Nest project of the files in ./app, installs the package from `source`, and builds it into dist/. */
export async function newApp(source: string, setup: Setup): Promise<string> {
  const folder = temporaryFolder();
  const write = (file: string, value: object) => writeFileSync(join(folder, file), JSON.stringify(value));
  const usesJest = setup.type === 'commonjs';
  const filter = (file: string) => usesJest || !file.endsWith('.spec.ts');
  cpSync(join(projectRoot, 'test/package/app'), join(folder, 'src'), { recursive: true, filter });

  const ours = readManifest().devDependencies;
  const nest = `^${setup.nest}.0.0`;
  write('package.json', {
    private: true,
    type: setup.type,
    scripts: { build: 'tsc --skipLibCheck' },
    // npm adds the peers that are not optional.
    dependencies: {
      'nestjs-streambus': source,
      '@nestjs/common': nest,
      '@nestjs/core': nest,
      [`@nestjs/platform-${setup.platform}`]: nest,
      '@types/node': ours['@types/node'],
      typescript: setup.nest === 11 ? '~5.9.0' : ours.typescript,
      ...(usesJest && { jest: ours.jest, '@nestjs/testing': nest }),
      ...(setup.compiler === 'swc' && { '@swc/core': ours['@swc/core'], '@swc/cli': '^0.7.0' }),
    },
  });
  write('tsconfig.json', {
    compilerOptions: {
      ...COMPILER_OPTIONS,
      declaration: true,
      skipLibCheck: false,
      noEmit: setup.compiler === 'swc',
    },
  });
  write('.swcrc', {
    module: { type: setup.type === 'module' ? 'es6' : 'commonjs' },
    jsc: {
      target: 'es2022',
      parser: { syntax: 'typescript', decorators: true },
      transform: { legacyDecorator: true, decoratorMetadata: true },
    },
  });

  const { run } = shellIn(folder);
  await run('npm', 'install', '--prefer-offline', '--no-audit', '--no-fund');
  await run('node_modules/.bin/tsc');
  if (setup.compiler === 'swc') await run('node_modules/.bin/swc', 'src', '--out-dir', 'dist', '--strip-leading-paths');
  return folder;
}
