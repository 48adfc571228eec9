import { type ServerFacts, versionFault } from '../../redis/control/server-facts.js';
import type { MemoryHolder } from './facts.js';
import type { Finding } from './finding.js';

type Verdict = Omit<Finding, 'check' | 'cause'>;
type Facts = ServerFacts['settings'];

const NEARLY_FULL = 0.85;
const CAUSES = { ok: 'none', unknown: 'not-checked', warning: 'server', danger: 'server' } as const;

export function isNearlyFull({ used_memory: used, maxmemory, total_system_memory: total }: Facts): boolean {
  return Number(used) >= NEARLY_FULL * (Number(maxmemory) || Number(total) || Infinity);
}

export function checkServer(
  { address, settings: facts, hasXnack }: ServerFacts,
  largest: MemoryHolder[] = [],
): Finding[] {
  const label = address ? `${address}: ` : '';
  const findings: Omit<Finding, 'cause'>[] = [
    { check: 'eviction', ...eviction(facts) },
    { check: 'persistence', ...persistence(facts) },
    { check: 'memory', ...memory(facts, largest) },
    { check: 'xnack', ...handBack(hasXnack) },
  ];
  const tooOld = versionFault(facts);
  if (tooOld) findings.unshift({ check: 'version', level: 'danger', message: tooOld, remedy: 'Upgrade the server.' });
  return findings.map((finding) => ({ ...finding, cause: CAUSES[finding.level], message: label + finding.message }));
}

function eviction({ maxmemory_policy: policy }: Facts): Verdict {
  if (policy === undefined) return hidden('its eviction policy', 'maxmemory-policy is noeviction');
  if (policy === 'noeviction') return { level: 'ok', message: 'The policy is noeviction.' };
  return {
    level: 'danger',
    message: `The policy is ${policy}: at its maxmemory Redis deletes keys that the bus relies on.`,
    remedy: 'Set maxmemory-policy to noeviction, and keep caches on another server.',
  };
}

function persistence(facts: Facts): Verdict {
  if (facts.aof_enabled === undefined) return hidden('its persistence', 'appendonly is yes');
  if (facts.aof_enabled === '0') {
    const loss = facts.save === '' ? 'every event' : 'all events since the last snapshot, if there is one';
    return {
      level: 'danger',
      message: `The append-only file is off: if Redis crashes, it loses ${loss}.`,
      remedy: 'Set appendonly to yes.',
    };
  }
  if (facts.aof_last_write_status === 'err') {
    return {
      level: 'danger',
      message: 'The last write to the append-only file failed.',
      remedy: "Look at Redis's log, and at the space on its disk.",
    };
  }
  if (facts.appendfsync === 'no') {
    return {
      level: 'danger',
      message: 'The append-only file is never synced: a power cut loses what the system had not written.',
      remedy: 'Set appendfsync to everysec or always.',
    };
  }
  const sync = { everysec: ', synced every second', always: ', synced on every write' }[facts.appendfsync ?? ''];
  return {
    level: 'ok',
    message: `The append-only file is on${sync ?? '; Redis does not show how often it is synced'}.`,
  };
}

function memory(facts: Facts, largest: MemoryHolder[]): Verdict {
  if (facts.used_memory === undefined) return hidden('its memory', 'it has room to grow');
  const [limit, limitText] = Number(facts.maxmemory)
    ? [Number(facts.maxmemory), `its maxmemory of ${facts.maxmemory_human}`]
    : [Number(facts.total_system_memory), `the machine's ${facts.total_system_memory_human}, with no maxmemory`];
  if (!limit) return { level: 'ok', message: `Redis uses ${facts.used_memory_human}, with no maxmemory.` };
  const share = Number(facts.used_memory) / limit;
  const message = `Redis uses ${facts.used_memory_human}, ${Math.round(share * 100)}% of ${limitText}.`;
  if (!isNearlyFull(facts)) return { level: 'ok', message };
  const sizes = largest.map(({ what, bytes }) => `${what} (${(bytes / 2 ** 20).toFixed(1)} MB)`);
  return {
    level: 'warning',
    message: sizes.length > 0 ? `${message} The largest here are ${sizes.join(', ')}.` : message,
    risk: 'Publishing fails when it is full.',
    remedy: `Give Redis more memory, or ${largest[0]?.remedy ?? 'limit a topic: streambus topic set TOPIC --max-age 30d'}`,
  };
}

function handBack(hasXnack: boolean | undefined): Verdict {
  if (hasXnack === undefined)
    return { level: 'ok', message: 'Redis does not list its commands. Hand-backs work with and without XNACK.' };
  const message = hasXnack ? 'Redis has XNACK.' : 'Redis has no XNACK, so hand-backs use XCLAIM, to the same effect.';
  return { level: 'ok', message };
}

function hidden(what: string, wanted: string): Verdict {
  return {
    level: 'unknown',
    message: `Redis does not show ${what}.`,
    remedy: `Allow INFO for this user, or check with your provider that ${wanted}.`,
  };
}
