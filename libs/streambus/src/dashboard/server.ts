import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { configError } from '../core/errors.js';
import type { BusAdmin } from '../ops/bus-admin.js';
import { namesLoopback } from './access.js';
import { type Access, Dashboard, type HttpAnswer, type HttpRequest, refusal } from './dashboard.js';

/** Serves the dashboard alone. Without a token it answers only requests that are addressed to loopback. */
export async function serveDashboard(
  admin: BusAdmin,
  { host, port, ...access }: Access & { host: string; port: number },
): Promise<{ url: string; close(): void }> {
  const dashboard = new Dashboard(admin, access);

  async function route(request: HttpRequest): Promise<HttpAnswer> {
    if (access.token === undefined && !namesLoopback(request.headers)) {
      return refusal(403, 'CROSS_SITE', 'Open the dashboard as localhost, or start it with a token.');
    }
    const [path = ''] = (request.url ?? '').split('?');
    if (path.startsWith('/api/')) return dashboard.call(path.slice('/api/'.length), request);
    return path === '/' ? dashboard.page() : refusal(404, 'NOT_FOUND', 'The dashboard is at /.');
  }

  const server = createServer((request, response) => {
    void route(request).then(({ status, headers, body }) => response.writeHead(status, headers).end(body));
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    const message = `The dashboard cannot listen (${(cause as Error).message}). Choose another port or address.`;
    throw configError('bad-option', message, { cause });
  }
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/`,
    close: () => server.close().closeAllConnections(),
  };
}
