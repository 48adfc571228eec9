import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import { roughly } from '../../src/core/reporting/duration.js';
import type { Diagnosis, Finding } from '../api.js';
import type { Query } from '../query.js';
import { href } from '../route.js';
import { Loaded, Stale, Text, toneOf } from './basics.js';

/** The server's diagnosis, which all pages share. They judge nothing themselves. */
export const Diagnosed = createContext<Query<Diagnosis>>({});

/** The list of a group that shows each cause. */
const TABS: Partial<Record<Finding['cause'], string>> = {
  paused: 'Changes',
  'no-consumer': 'Consumers',
  'unknown-type': 'Consumers',
  failing: 'Retrying',
  behind: 'Pending',
  'dead-letters': 'Dead letters',
};

function linkOf({ about, cause }: Finding): string {
  const name = about?.name;
  if (about?.kind === 'group') return TABS[cause] ? href('group', { name, tab: TABS[cause] }) : href('group', { name });
  if (about?.kind === 'projection') return href('projections', { name });
  if (about?.kind === 'saga') return href('sagas', { name, only: cause === 'saga-stuck' ? 'stuck' : 'overdue' });
  if (about?.kind === 'recurring') return href('scheduled', { state: 'recurring' });
  if (cause === 'schedule-overdue') return href('scheduled');
  return cause === 'schedule-refused' ? href('scheduled', { state: 'refused' }) : href('doctor');
}

/** Since when, what is at risk, and what to do. */
export function adviceOf({ since, risk, remedy, pageRemedy = remedy }: Finding): string {
  const age = since && `For ${roughly(Math.max(1_000, Date.now() - Date.parse(since)))}.`;
  return [age, risk, pageRemedy].filter(Boolean).join(' ');
}

/** All that is wrong, with the verdict if nothing is; or only what is about the things of one name. */
export function Findings({ about: kinds, name }: { about?: NonNullable<Finding['about']>['kind'][]; name?: string }) {
  const query = useContext(Diagnosed);
  if (kinds && !query.data) return null;
  const isShown = ({ level, about }: Finding) =>
    level !== 'ok' &&
    (!kinds || (about !== undefined && kinds.includes(about.kind) && about.name === (name ?? about.name)));
  return (
    <Loaded query={query}>
      {({ findings, verdict }) => (
        <>
          {!kinds && !findings.some(isShown) && <AllWell verdict={verdict} />}
          {findings.filter(isShown).map((finding, place) => (
            <a
              key={place}
              class={`notice finding ${toneOf(finding.level)}`}
              data-cause={finding.cause}
              href={linkOf(finding)}
            >
              <span>
                <span class="clamp wide">
                  <Text>{finding.message}</Text>
                </span>
                <span class="muted">
                  <Text>{adviceOf(finding)}</Text>
                </span>
              </span>
              <span aria-hidden="true">→</span>
            </a>
          ))}
        </>
      )}
    </Loaded>
  );
}

function AllWell({ verdict }: { verdict: string }) {
  return useContext(Stale) ? null : <p class="notice good">{verdict}</p>;
}
