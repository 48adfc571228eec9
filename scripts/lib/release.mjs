import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execute } from './programs.mjs';
import { projectRoot } from './project.mjs';

/** The release that programs and stored data must stay compatible with. */
const commit = '8e1c41ccf4d97b5d07de6c853ae4f74fa4127856';

/** Its library and API reports, once `checkOutRelease` has run. */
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
    await git('archive', '--output', archive, commit, 'libs', 'api', 'scripts', 'package.json', 'tsconfig.json');
    await execute('tar', ['-xf', archive], { cwd: draft });
    symlinkSync(join(projectRoot, 'node_modules'), join(draft, 'node_modules'));
    await execute(process.execPath, ['scripts/generate.mjs'], { cwd: draft });
    // Jest refuses a second package of our name.
    for (const file of ['release.tar', 'package.json', 'node_modules']) unlinkSync(join(draft, file));
    if (!existsSync(releaseSource)) renameSync(draft, releaseSource);
  } catch (error) {
    throw new Error(`Cannot check out the release, commit ${commit}. It needs a git clone. ${error.message}`, {
      cause: error,
    });
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
