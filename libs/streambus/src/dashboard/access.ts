import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { BlockList, isIP } from 'node:net';
import { z } from 'zod';

export const tokenSchema = z.string().regex(/^[!-~]{16,}$/, {
  error: 'expected 16 or more ASCII characters without spaces, such as the output of "openssl rand -hex 16"',
});

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

export function isLoopback(host: string): boolean {
  const version = isIP(host);
  return version === 0 ? host === 'localhost' : loopback.check(host, version === 6 ? 'ipv6' : 'ipv4');
}

/** Guards against DNS rebinding, where another site points its name at this machine and passes for the same origin. */
export function namesLoopback({ host = '' }: IncomingHttpHeaders): boolean {
  return isLoopback(URL.parse(`http://${host}`)?.hostname.replace(/^\[(.*)\]$/, '$1') ?? '');
}

/** Browsers send Sec-Fetch-Site only over HTTPS and to loopback. A request with neither header is not cross-site. */
export function isCrossSite({ 'sec-fetch-site': site, origin, host }: IncomingHttpHeaders): boolean {
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && (URL.parse(origin)?.host ?? '') !== host;
}

/** The token has its own header, since a guard or a proxy may use Authorization for its login. */
export function carriesToken({ 'x-streambus-token': given = '' }: IncomingHttpHeaders, token: string): boolean {
  const digest = (text: string) => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(String(given)), digest(token));
}
