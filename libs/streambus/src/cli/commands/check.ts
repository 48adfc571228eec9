import type { Command } from 'commander';
import { hasCode } from '../../core/errors.js';
import { plainText } from '../../core/reporting/plain-text.js';
import { plural } from '../../core/reporting/plural.js';
import { Check } from '../../ops/check/check.js';
import { checkServices } from '../../ops/check/service-check.js';
import { UNNAMED } from '../../core/catalog/contents.js';
import { TopicAdmin } from '../../ops/topics/topic-admin.js';
import { paragraphs, styled } from '../format.js';
import { withProgress } from '../progress.js';
import type { Session } from '../session.js';
import { appOption, define } from '../usage.js';

export function addCheck(program: Command, session: Session): void {
  define(
    program,
    'check',
    'Try a build on the stored history and against the other services, before it is deployed. The exit code is 1 if something would break.',
    ['check --app dist/app.module.js'],
  )
    .addOption(appOption('to check').makeOptionMandatory())
    .action(async ({ app: file }: { app: string }) => {
      // Keep the application's own `consume`: nothing runs here, and the check needs to know what the build would run.
      const { consume: _, ...settings } = session.appSettings([]);
      const { buildOf, inspectApp } = await import('../app.js');
      const { events, misfits } = await inspectApp(file, settings, (app) =>
        withProgress('Checking', 'events', async (progress) => {
          const { runtime, build } = buildOf(app);
          const { env } = runtime;
          const total = (await new TopicAdmin(env).status()).reduce(
            (sum, topic) => sum + (topic.archive ? topic.archive.events + topic.archive.lag : topic.length),
            0,
          );
          const check = new Check(env, build, (read) => progress.update(read, total));
          await check.run();
          const others = await checkServices(env, runtime.settings.service ?? UNNAMED, runtime.recordOf(build));
          return { events: check.events, misfits: [...check.misfits, ...others] };
        }),
      ).catch(refusedBoot);
      const breaking = misfits.filter(({ breaks }) => breaks).length;
      if (breaking > 0) session.exitCode = 1;
      await session.print({ ok: breaking === 0, events, misfits }, () =>
        paragraphs(
          misfits
            .map(
              ({ kind, breaks, message }) =>
                `${breaks ? styled('red', 'breaks ') : styled('yellow', kind === 'unknown' ? kind : 'note   ')} ${plainText(message)}`,
            )
            .join('\n'),
          events === 0 &&
            misfits.length === 0 &&
            "It found no event of this build's topics. If you expect some, check --namespace and --redis.",
          `Read ${plural(events, 'event')}. ${breaking > 0 ? `${plural(breaking, 'thing')} would break.` : 'Nothing would break.'}`,
        ),
      );
    });
}

function refusedBoot(error: unknown): Pick<Check, 'events' | 'misfits'> {
  if (!hasCode(error, 'INVALID_CONFIG') || error.reason !== 'bad-wiring') throw error;
  return { events: 0, misfits: [{ kind: 'refused-boot', breaks: true, message: error.message }] };
}
