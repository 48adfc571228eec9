import { relative } from '../core/reporting/duration.js';
import type { Diagnosis } from '../ops/doctor/doctor.js';
import type { Finding } from '../ops/doctor/finding.js';
import { type Cell, clip, grid, paragraphs, state } from './format.js';

export function renderFindings({ findings, verdict }: Pick<Diagnosis, 'findings' | 'verdict'>): string {
  return paragraphs(findings.length > 0 && grid(findings.flatMap(rowsOf)), verdict);
}

function rowsOf({ level, check, message, since, risk, remedy }: Finding): Cell[][] {
  const more = [[since && `It began ${relative(since)}.`, risk].filter(Boolean).join(' '), remedy && `→ ${remedy}`];
  return [[state(level), check, clip(message, 400)], ...more.filter(Boolean).map((text) => ['', '', text])];
}
