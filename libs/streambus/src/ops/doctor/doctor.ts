import type { BusEnv } from '../../redis/bus-env.js';
import { readServerFacts } from '../../redis/control/server-facts.js';
import type { RecurringEvent } from '../scheduling/recurring.js';
import { checkArchive } from './archive-checks.js';
import type { Finding } from './finding.js';
import { checkForeignEntries } from './foreign-entries.js';
import { explainMemory } from './memory-holders.js';
import { checkNamespace, type NamespaceFigures } from './namespace-checks.js';
import { checkRecurring } from './recurring-checks.js';
import { checkSagas } from './saga-checks.js';
import { checkServer } from './server-checks.js';
import { checkSharing } from './service-checks.js';

/** What `doctor` has found. */
export interface Diagnosis {
  /** No finding is of level `'danger'`. */
  safe: boolean;
  /** The servers' first, then the namespace's. */
  findings: Finding[];
}

export async function diagnose(
  env: BusEnv,
  status: () => Promise<NamespaceFigures & { recurring?: RecurringEvent[] }>,
): Promise<Diagnosis> {
  const findings = (await readServerFacts(env.redis)).flatMap(checkServer);
  // On a server that is too old, nothing can be read.
  if (!findings.some(({ check }) => check === 'version')) {
    const figures = await status();
    const full = findings.findIndex(({ check, level }) => check === 'memory' && level === 'warning');
    if (full >= 0) findings[full] = await explainMemory(env, findings[full]!);
    findings.push(
      ...checkNamespace(figures),
      ...(figures.recurring ?? []).flatMap((series) => [...checkRecurring(series)]),
      ...(await checkSagas(env)),
      ...(await checkSharing(env)),
      ...(await checkForeignEntries(env)),
      ...(await checkArchive(env, figures.topics)),
    );
  }
  return { safe: findings.every(({ level }) => level !== 'danger'), findings };
}
