import type { BusEnv } from '../../redis/bus-env.js';
import { readServerFacts } from '../../redis/control/server-facts.js';
import type { Finding } from './finding.js';
import { checkNamespace, type NamespaceFigures } from './namespace-checks.js';
import { checkServer } from './server-checks.js';

/** What `doctor` has found. */
export interface Diagnosis {
  /** No finding is of level `'danger'`. */
  safe: boolean;
  /** The servers' first, then the namespace's. */
  findings: Finding[];
}

export async function diagnose(env: BusEnv, status: NamespaceFigures): Promise<Diagnosis> {
  const findings = [...(await readServerFacts(env.redis)).flatMap(checkServer), ...checkNamespace(status)];
  return { safe: findings.every(({ level }) => level !== 'danger'), findings };
}
