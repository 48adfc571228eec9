import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { aptInstall, condaBin, dockerHas, execute, findOnPath, installCommand, isRoot } from './programs.mjs';
import { freePort, startServerProcess } from './server-process.mjs';

const image = 'postgres:17';
const debianFolder = '/usr/lib/postgresql';
const nobody = { uid: 65_534, gid: 65_534 };
// Postgres's fast shutdown: it does not wait for clients, and frees its shared memory.
const stopSignal = 'SIGINT';

/** The folder of an installed server's programs. Debian keeps them off PATH, in a folder per version. */
function installedBin() {
  const onPath = findOnPath('postgres');
  const versions = existsSync(debianFolder) ? readdirSync(debianFolder).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = versions.map((version) => join(debianFolder, version, 'bin'));
  if (onPath) folders.unshift(dirname(realpathSync(onPath)));
  return folders.find((folder) => existsSync(join(folder, 'initdb')) && existsSync(join(folder, 'postgres')));
}

/** @returns {Promise<string | undefined>} The folder of the server's programs, or undefined for Docker. */
export async function locatePostgres() {
  const bin = installedBin() ?? (await condaBin('postgresql'));
  if (bin || (await dockerHas(image))) return bin;
  if (await aptInstall('postgresql')) return installedBin();
  const install = installCommand({ brew: 'postgresql', apt: 'postgresql', dnf: 'postgresql-server' });
  throw new Error(`No Postgres found. Set DATABASE_URL, or run: ${install}`);
}

/** Makes a database in `dir`, and gives the function that starts its server. */
async function prepareInstalled(bin, dir, port, settings) {
  // Postgres refuses to run as root.
  if (isRoot) chownSync(dir, nobody.uid, nobody.gid);
  const spawnOptions = { cwd: dir, env: { ...process.env, LC_ALL: 'C' }, ...(isRoot ? nobody : {}) };
  const init = ['-D', dir, '-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync'];
  await execute(join(bin, 'initdb'), init, spawnOptions);
  return () =>
    startServerProcess({
      command: join(bin, 'postgres'),
      args: ['-D', dir, '-p', String(port), '-h', '127.0.0.1', '-k', '', ...settings],
      ready: /ready to accept connections/,
      stopSignal,
      spawnOptions,
    });
}

function startContainer(port, settings) {
  return startServerProcess({
    command: 'postgres',
    docker: true,
    args: ['-p', `127.0.0.1:${port}:5432`, '-e', 'POSTGRES_HOST_AUTH_METHOD=trust', image, ...settings],
    // The image first runs a server that has no TCP port.
    ready: /listening on IPv4[^]*ready to accept connections/,
    stopSignal,
  });
}

/** Starts a Postgres of our own on a free loopback port, in a temporary folder, by default without fsync. */
export async function launchPostgres({ fsync = false } = {}) {
  const bin = await locatePostgres();
  const port = await freePort();
  const dir = mkdtempSync(join(tmpdir(), 'streambus-postgres-'));
  const removeDir = () => rmSync(dir, { recursive: true, force: true });
  const settings = ['-c', `fsync=${fsync ? 'on' : 'off'}`, '-c', 'max_connections=200'];
  const failed = (error) => {
    removeDir();
    throw error;
  };
  const start = bin
    ? await prepareInstalled(bin, dir, port, settings).catch(failed)
    : () => startContainer(port, settings);
  let server = await start().catch(failed);
  return {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    log: () => server.log(),
    /** Ends it as a crash would, and starts it on the same files once `meanwhile` has resolved. */
    async crash(meanwhile) {
      if (!bin) throw new Error('A Postgres in Docker would lose its files. Install one.');
      await server.kill('SIGQUIT');
      await meanwhile();
      server = await start();
    },
    /** Ends the server and deletes its files. Safe to call twice. */
    async stop() {
      await server.kill();
      removeDir();
    },
  };
}

/** The server at DATABASE_URL, else the best that can be started. */
export async function findOrStartPostgres() {
  const { DATABASE_URL } = process.env;
  if (DATABASE_URL) return { url: DATABASE_URL, started: undefined };
  const started = await launchPostgres();
  return { url: started.url, started };
}
