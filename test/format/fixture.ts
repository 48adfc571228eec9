import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from '../support/child.js';

export const YEAR_MS = 365 * 24 * 3_600_000;

// Neither matches the times that are meant to stay in the future, which are after the year 2100.
const EPOCH_MS = /(?<!\d|[\da-f]{2})1\d{12}(?![\da-f])/g;
const ISO_TIME = /20\d\d-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)/g;

/** A fixture of this folder, with its times moved back by `earlierMs`, or forward if that is negative. */
export function readFixture(name: string, earlierMs = 0) {
  const text = readFileSync(join(projectRoot, 'test/format', name), 'utf8');
  if (earlierMs === 0) return JSON.parse(text);
  return JSON.parse(
    text
      .replaceAll(EPOCH_MS, (ms) => String(Number(ms) - earlierMs))
      .replaceAll(ISO_TIME, (time) => new Date(Date.parse(time) - earlierMs).toISOString()),
  );
}

/** Each account's events, in the order given: "held 1" and "held 3" give `{ held: '13' }`. */
export function byAccount(ids: string[]) {
  const accounts: Record<string, string> = {};
  for (const [account, n] of ids.map((id) => id.split(' '))) accounts[account!] = (accounts[account!] ?? '') + n;
  return accounts;
}
