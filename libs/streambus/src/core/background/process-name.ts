import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';

/** `<host>-<process ID>-<random>`: it tells an operator which process this is, and is never given twice. */
export function newProcessName(): string {
  return `${hostname().replaceAll(/[^\w.-]/g, '')}-${process.pid}-${randomBytes(4).toString('hex')}`;
}

/** The host and process ID in such a name. */
export function processOf(name: string): string {
  return name.slice(0, name.lastIndexOf('-'));
}
