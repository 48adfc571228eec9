import { existsSync, readFileSync, rmSync, statSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { buildFolder, compiledPath } from './compiled-path.mjs';
import { entryPoints } from './entry-points.mjs';
import { generate } from './generate.mjs';
import { listFiles, projectRoot, readManifest, writeAtomically, writeIfChanged } from './project.mjs';
import { checkOutRelease, releaseSource } from './release.mjs';
import { swcOptions } from './swc-options.mjs';

const folders = ['libs', 'src', 'test', 'bench', 'chaos', 'scripts'];

/** Brings a build folder up to date, so that Node runs any source file without a loader. Types are not checked. */
export async function compile({ release = false } = {}) {
  await (release ? checkOutRelease() : generate());
  const build = buildFolder({ release });
  writeManifest(build);
  const modules = join(build, 'node_modules');
  if (release && !existsSync(modules)) {
    rmSync(modules, { force: true });
    symlinkSync(join(releaseSource, 'node_modules'), modules);
  }
  for (const folder of folders) {
    const root = release && folder === 'libs' ? releaseSource : projectRoot;
    const files = listFiles(join(root, folder))
      .filter((file) => /\.(ts|mjs|json|html)$/.test(file) && !/\.(test|d)\.ts$/.test(file))
      .map((file) => ({ source: join(root, folder, file), output: compiledPath(join(folder, file), { release }) }));
    await Promise.all(files.map(compileIfChanged));
    const wanted = new Set(files.map(({ output }) => output));
    const outputs = listFiles(join(build, folder)).map((file) => join(build, folder, file));
    for (const output of outputs) if (!wanted.has(output)) rmSync(output, { force: true });
  }
}

/** A package may import itself by name, so this points 'nestjs-streambus' at the compiled source. */
function writeManifest(build) {
  const { name, version } = readManifest();
  const exports = Object.fromEntries(entryPoints().map(({ subpath, source }) => [subpath, `./${source}.js`]));
  const manifest = { name, version, type: 'module', exports: { ...exports, './package.json': './package.json' } };
  writeIfChanged(join(build, 'package.json'), JSON.stringify(manifest, null, 2));
}

/** An output carries its source's modification time; any other time means that it is stale. */
async function compileIfChanged({ source, output }) {
  const { mtime } = statSync(source);
  if (statSync(output, { throwIfNoEntry: false })?.mtime.getTime() === mtime.getTime()) return;
  writeAtomically(output, source.endsWith('.ts') ? await transpile(source) : readFileSync(source));
  utimesSync(output, mtime, mtime);
}

async function transpile(source) {
  const { transformFile } = await import('@swc/core');
  try {
    return (await transformFile(source, swcOptions)).code;
  } catch (error) {
    // A broken file fails only the programs that import it.
    return `throw new SyntaxError(${JSON.stringify(`Cannot compile ${source}\n${error.message}`)});\n`;
  }
}
