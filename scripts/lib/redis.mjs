import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { condaBin, dockerHas, execute, findOnPath, installCommand } from './programs.mjs';
import { freePort, startServerProcess } from './server-process.mjs';

const flavours = {
  8.8: { program: 'redis-server', version: /^Redis server v=8\.8\./, conda: '8.8.0', image: 'redis:8.8' },
  '7.0': { program: 'redis-server', version: /^Redis server v=7\.0\./, conda: '7.0.12', image: 'redis:7.0' },
  6.2: { program: 'redis-server', version: /^Redis server v=6\.2\./, conda: '6.2.6', image: 'redis:6.2' },
  valkey: { program: 'valkey-server', version: / v=/, conda: '9.1.0', image: 'valkey/valkey:9.1' },
};

/** Without a flavour, Redis 8.8 is preferred for its XNACK, and any installed server will do. */
export async function locateRedis(flavour) {
  const wanted = flavours[flavour ?? '8.8'];
  if (!wanted) throw new Error(`Unknown Redis flavour "${flavour}". Use one of ${Object.keys(flavours).join(', ')}.`);
  const { program, version, conda, image } = wanted;

  const installed = findOnPath(program);
  if (installed && version.test((await execute(installed, ['--version'])).stdout)) return { command: installed };
  const bin = await condaBin(`${program}=${conda}`);
  if (bin) return { command: join(bin, program) };
  const other = flavour === undefined && (installed ?? findOnPath('valkey-server'));
  if (other) return { command: other };
  if (await dockerHas(image)) return { command: program, image };

  throw new Error(
    flavour === undefined
      ? `No Redis found. Set REDIS_URL, or run: ${installCommand({ brew: 'redis', apt: 'redis-server', dnf: 'valkey' })}`
      : `No ${program} of flavour ${flavour} found. Put one on PATH, install micromamba or start Docker.`,
  );
}

/**
 * @typedef {object} RedisOptions
 * @property {'8.8' | '7.0' | '6.2' | 'valkey'} [flavour]
 * @property {string[] | ((place: { port: number, dir: string }) => string[])} [args] Override the defaults.
 * @property {string} [config] The text of a configuration file, which Sentinel needs.
 * @property {number} [port]
 */

/**
 * Starts a Redis of our own on a free loopback port, in a temporary folder, without persistence.
 * @param {RedisOptions} [options]
 */
export async function launchRedis({ flavour, args = [], config, port: fixedPort } = {}) {
  const { command, image } = await locateRedis(flavour);
  const port = fixedPort ?? (await freePort());
  const dir = mkdtempSync(join(tmpdir(), 'streambus-redis-'));
  const removeDir = () => rmSync(dir, { recursive: true, force: true });
  const configFile = join(dir, 'redis.conf');
  const defaults = `port ${port}\nbind ${image ? '0.0.0.0' : '127.0.0.1'}\nprotected-mode no\ndir "${dir}"\n`;
  // Sentinel refuses directives about data.
  const extra = typeof args === 'function' ? args({ port, dir }) : args;
  writeFileSync(configFile, `${defaults}${extra.includes('--sentinel') ? '' : 'save ""\n'}${config ?? ''}\n`);

  const user = `${process.getuid?.()}:${process.getgid?.()}`;
  const container = image ? ['-u', user, '-p', `127.0.0.1:${port}:${port}`, '-v', `${dir}:${dir}`, image, command] : [];
  const start = () =>
    startServerProcess({
      command,
      docker: image !== undefined,
      args: [...container, configFile, ...extra],
      ready: /ready to accept connections|Sentinel ID is/i,
      stopSignal: 'SIGTERM',
    });

  let server = await start().catch((error) => {
    removeDir();
    throw error;
  });

  return {
    url: `redis://127.0.0.1:${port}`,
    host: '127.0.0.1',
    port,
    dir,
    /** The server's program, beside which its command-line client is installed. */
    command,
    get pid() {
      return server.pid;
    },
    log: () => server.log(),
    /** Sends a signal, such as SIGSTOP, without waiting for its effect. */
    signal: (name) => server.signal(name),
    /** Ends the process and keeps its files. */
    kill: (signal = 'SIGKILL') => server.kill(signal),
    /** Starts again on the same port and files, first ending the process if it still runs. */
    async restart(signal = 'SIGKILL') {
      await server.kill(signal);
      server = await start();
    },
    /** Ends the process and deletes its files. Safe to call twice. */
    async stop() {
      await server.kill('SIGKILL');
      removeDir();
    },
  };
}

/** The server that TEST_REDIS names, else the one at REDIS_URL, else the best that can be started. */
export async function findOrStartRedis() {
  const { TEST_REDIS, REDIS_URL } = process.env;
  if (REDIS_URL && !TEST_REDIS) return { url: REDIS_URL, started: undefined };
  const started = await launchRedis({ flavour: TEST_REDIS || undefined });
  return { url: started.url, started };
}
