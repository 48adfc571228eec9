import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';

const NEVER_CHANGES = new Int32Array(new SharedArrayBuffer(4));

/** A way to a server on which every request takes `ms` longer. It blocks this process meanwhile, as timers are too coarse. */
export async function atDistance(url: string, ms: number): Promise<{ url: string; close: () => void }> {
  const { hostname, port } = new URL(url);
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: hostname, port: Number(port), noDelay: true });
    client.on('data', (bytes) => {
      Atomics.wait(NEVER_CHANGES, 0, 0, ms);
      server.write(bytes);
    });
    server.pipe(client);
    client.on('error', () => {}).on('close', () => server.destroy());
    server.on('error', () => client.destroy());
  });
  await once(listener.listen(0, hostname), 'listening');
  return { url: `redis://${hostname}:${(listener.address() as AddressInfo).port}`, close: () => void listener.close() };
}
