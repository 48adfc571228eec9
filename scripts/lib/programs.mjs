import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { say } from './project.mjs';

export const execute = promisify(execFile);
export const isRoot = process.getuid?.() === 0;

// Root's home is closed to the user that Postgres then runs as.
const userCache = isRoot ? '/var/cache' : process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
const cacheFolder = join(userCache, 'nestjs-streambus');

export function findOnPath(program) {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

/** The bin folder of a conda-forge package, installed once per user; undefined if micromamba cannot provide it. */
export async function condaBin(spec) {
  const link = join(cacheFolder, spec.replace('=', '-'));
  const bin = join(link, 'bin');
  if (existsSync(bin)) return bin;
  if (!findOnPath('micromamba')) return undefined;

  // An environment cannot be moved, so each run installs its own and the first to link it wins.
  const prefix = `${link}.${randomUUID()}`;
  say(`Installing ${spec} from conda-forge into ${cacheFolder}...`);
  try {
    mkdirSync(cacheFolder, { recursive: true });
    await execute('micromamba', ['create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', spec]);
    if (!existsSync(link)) rmSync(link, { force: true });
    symlinkSync(prefix, link);
  } catch (error) {
    rmSync(prefix, { recursive: true, force: true });
    if (!existsSync(bin)) say(`micromamba could not install ${spec}: ${error.message}`);
  }
  return existsSync(bin) ? bin : undefined;
}

/** Installs a Debian package where that needs no password, as in a container, and says whether it did. */
export async function aptInstall(name) {
  if (!isRoot || !findOnPath('apt-get')) return false;
  say(`Installing ${name} with apt-get...`);
  const apt = (...args) =>
    execute('apt-get', ['-qq', '-o', 'DPkg::Lock::Timeout=120', ...args], {
      env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' },
    });
  try {
    await apt('update');
    await apt('install', '-y', '--no-install-recommends', name);
    return true;
  } catch (error) {
    say(`apt-get could not install ${name}: ${error.message}`);
    return false;
  }
}

/** Pulls the image if need be; false where no Docker engine runs. */
export async function dockerHas(image) {
  const succeeds = (...args) =>
    execute('docker', args).then(
      () => true,
      () => false,
    );
  if (!(await succeeds('info'))) return false;
  if (await succeeds('image', 'inspect', image)) return true;
  say(`Pulling ${image}...`);
  return succeeds('pull', image);
}

export function installCommand({ brew, apt, dnf }) {
  if (process.platform === 'darwin') return `brew install ${brew}`;
  return findOnPath('dnf') ? `sudo dnf install ${dnf}` : `sudo apt-get install ${apt}`;
}
