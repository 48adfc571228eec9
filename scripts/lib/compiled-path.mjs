import { join, relative, resolve } from 'node:path';
import { projectRoot } from './project.mjs';

/** Today's programs are compiled twice: with today's library, and with that of the release. */
export function buildFolder({ release = false } = {}) {
  return join(projectRoot, release ? '.release' : 'build');
}

/** Where a source file is compiled to. A relative path starts at the checkout. */
export function compiledPath(source, { release = false } = {}) {
  const path = relative(projectRoot, resolve(projectRoot, source)).replace(/^(build|\.release)\//, '');
  return join(buildFolder({ release }), path.replace(/\.ts$/, '.js'));
}
