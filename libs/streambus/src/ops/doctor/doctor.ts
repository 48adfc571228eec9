import { tellsOfOutage } from '../../core/archiving/archive-access.js';
import { AUDIT_TOPIC } from '../../core/reporting/audit.js';
import { checkArchive, outageOf } from './archive-checks.js';
import type { Facts } from './facts.js';
import { allClear, CAUSES, type Finding } from './finding.js';
import { checkGroups } from './group-checks.js';
import { checkProjections } from './projection-checks.js';
import { checkServer } from './server-checks.js';
import { checkSagas, checkSchedules } from './timer-checks.js';
import { checkTopics, withRetention } from './topic-checks.js';

/** What `doctor` has found. */
export interface Diagnosis {
  /** True if no finding has the level `'danger'`. */
  safe: boolean;
  /** A summary of the findings. It says that nothing is wrong only if every check ran. */
  verdict: string;
  /** The worst first. */
  findings: Finding[];
}

const LEVELS = ['danger', 'warning', 'unknown', 'ok'];
const ALL_CLEAR: [Finding['check'], string][] = [
  ['consumers', 'Every group keeps up.'],
  ['dead-letters', 'There are no dead letters.'],
  ['projections', 'No projection is stalled, left behind or incomplete.'],
  ['history', 'Nothing was removed from outside the bus.'],
  ['sagas', 'No instance of a saga is stuck or overdue.'],
];

/** The one place that says what is wrong. The CLI, the metrics and the dashboard only show it. */
export function diagnose(facts: Facts): Diagnosis {
  const servers = facts.servers.flatMap((server) => checkServer(server, facts.largest));
  // On a server that is too old, nothing can be read.
  const isTooOld = servers.some(({ check }) => check === 'version');
  const findings = worstFirst(isTooOld ? servers : [...servers, ...checkNamespace(facts)]);
  const has = (level: Finding['level']) => findings.some((finding) => finding.level === level);
  const verdicts = [
    has('danger') && 'What is marked "danger" can lose events.',
    !has('danger') && has('warning') && 'Work is held up or missing.',
    has('unknown') && 'Some checks could not run, so more may be wrong.',
  ];
  return { safe: !has('danger'), verdict: verdicts.filter(Boolean).join(' ') || 'Nothing needs attention.', findings };
}

function checkNamespace(facts: Facts): Finding[] {
  const { status, failed, sharings = [] } = facts;
  const found = withRetention(
    worstFirst([
      ...checkArchive(facts),
      ...checkTopics(facts),
      ...checkGroups(facts),
      ...checkProjections(facts),
      ...checkSchedules(facts),
      ...checkSagas(facts),
      ...sharings.map((said): Finding => ({ check: 'services', level: 'warning', cause: 'shared-group', ...said })),
      ...notChecked(facts),
    ]),
    facts,
  );
  const isEmpty = status.topics.every(({ name }) => name === AUDIT_TOPIC);
  if (
    isEmpty &&
    !failed.some(({ check }) => check === 'history') &&
    !found.some(({ cause }) => cause === 'redis-behind')
  ) {
    const message = `Namespace "${status.namespace}" holds nothing.`;
    return [
      ...found,
      {
        check: 'history',
        level: 'warning',
        cause: 'empty',
        message,
        remedy: 'Check its name and the address of Redis.',
      },
    ];
  }
  const unread = failed.map(({ check }) => check);
  if (unread.includes('consumers')) unread.push('dead-letters');
  const clear = ALL_CLEAR.filter(
    ([check]) =>
      !unread.includes(check) &&
      !found.some((finding) => finding.check === check) &&
      (check !== 'dead-letters' || status.groups.every(({ dead }) => dead === 0)) &&
      (check !== 'sagas' || status.sagas),
  );
  return [...found, ...clear.map(([check, message]) => allClear(check, message))];
}

function notChecked(facts: Facts): Finding[] {
  return Array.from(new Map(facts.failed.map(({ check, error }) => [check, error])), ([check, error]) => ({
    check,
    level: 'unknown',
    cause: 'not-checked',
    message: `The check "${check}" could not run.`,
    remedy: tellsOfOutage(error) && outageOf(facts) ? 'It needs the archive, which is down.' : error,
  }));
}

function worstFirst(findings: Finding[]): Finding[] {
  return findings.toSorted(
    (a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level) || CAUSES.indexOf(a.cause) - CAUSES.indexOf(b.cause),
  );
}
