import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { aptInstall, findOnPath } from '../scripts/lib/programs.mjs';
import { freePort, startServerProcess } from '../scripts/lib/server-process.mjs';

/** A NATS server of the benchmark's own, with JetStream. */
export async function launchNats(): Promise<{ url: string; stop(): Promise<void> }> {
  const command = findOnPath('nats-server') ?? ((await aptInstall('nats-server')) && findOnPath('nats-server'));
  if (!command) throw new Error('This row needs nats-server on the PATH. Debian has a package of that name.');
  const [port, folder] = [await freePort(), mkdtempSync(join(tmpdir(), 'streambus-nats-'))];
  const args = ['--addr', '127.0.0.1', '--port', String(port), '--jetstream', '--store_dir', folder];
  const server = await startServerProcess({ command, args, ready: /Server is ready/, stopSignal: 'SIGTERM' });
  return {
    url: `nats://127.0.0.1:${port}`,
    async stop() {
      await server.kill();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
