import { type Command, Option } from 'commander';
import { CHECKS } from '../../ops/doctor/finding.js';
import { renderFindings } from '../findings.js';
import type { Session } from '../session.js';
import { define } from '../usage.js';

export function addDoctor(program: Command, session: Session): void {
  define(program, 'doctor', "Check Redis's settings and the namespace. It exits with 1 if something can lose events.", [
    'doctor',
    'doctor --accept persistence',
  ])
    .addOption(new Option('--accept <check...>', 'report these checks, but do not fail for them').choices(CHECKS))
    .action(async ({ accept = [] }: { accept?: string[] }) => {
      const diagnosis = await session.admin.doctor();
      if (diagnosis.findings.some(({ level, check }) => level === 'danger' && !accept.includes(check)))
        session.exitCode = 1;
      await session.print(diagnosis, () => renderFindings(diagnosis));
    });
}
