import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execute } from './programs.mjs';
import { projectRoot, readManifest } from './project.mjs';

/** The latest release. Programs written for it must keep working, and it is the peer of the benchmarks. */
const commit = '61aab2b1e71dfeaf36dd6ed4867f7bd204d01209';

/** Its library, its API reports and the dependencies that only it has, once `checkOutRelease` has run. */
export const releaseSource = join(projectRoot, '.cache', `release-${commit.slice(0, 7)}`);

const git = (...args) => execute('git', args, { cwd: projectRoot });

export async function checkOutRelease() {
  if (existsSync(releaseSource)) return;
  const draft = `${releaseSource}.${process.pid}`;
  const archive = join(draft, 'release.tar');
  mkdirSync(draft, { recursive: true });
  try {
    // A shallow clone lacks it.
    await git('cat-file', '-e', commit).catch(() => git('fetch', '--quiet', 'origin', commit));
    const manifests = ['package.json', 'package-lock.json'];
    await git('archive', '--output', archive, commit, 'libs', 'api', 'scripts', 'tsconfig.json', ...manifests);
    await execute('tar', ['-xf', archive], { cwd: draft });
    symlinkSync(join(projectRoot, 'node_modules'), join(draft, 'node_modules'));
    await execute(process.execPath, ['scripts/generate.mjs'], { cwd: draft });
    const dropped = droppedDependencies(draft);
    // Jest refuses a second package of our name.
    for (const file of ['release.tar', 'node_modules', ...manifests]) unlinkSync(join(draft, file));
    mkdirSync(join(draft, 'node_modules'));
    const install = ['install', '--prefix', draft, '--no-save', '--ignore-scripts', '--no-audit', '--no-fund'];
    if (dropped.length > 0) await execute('npm', [...install, ...dropped], { cwd: draft });
    if (!existsSync(releaseSource)) renameSync(draft, releaseSource);
  } catch (error) {
    throw new Error(`Cannot check out the release, commit ${commit}. It needs a git clone. ${error.message}`, {
      cause: error,
    });
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** What the release depends on and today's library does not, each as `name@version`. */
function droppedDependencies(folder) {
  const { packages } = JSON.parse(readFileSync(join(folder, 'package-lock.json'), 'utf8'));
  return Object.keys(packages[''].dependencies)
    .filter((name) => !(name in readManifest().dependencies))
    .map((name) => `${name}@${packages[`node_modules/${name}`].version}`);
}
