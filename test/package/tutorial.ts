import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tokensOf } from '../docs/pages.js';
import type { Child } from '../support/child.js';
import { freePort, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { shellIn } from './new-app.js';

const EVENT_ID = /wallets\/\d+-\d+/;

/** Writes the README's two files into a Nest project, runs it, and gives what it prints up to its first handled event. */
export async function followReadme(folder: string): Promise<string> {
  const [{ url }, port] = await Promise.all([startRedis(), freePort()]);
  const { run, start } = shellIn(folder, { PORT: String(port) });
  for (const { lang, text } of tokensOf('README.md', 'code'))
    if (lang?.startsWith('ts'))
      writeFileSync(join(folder, /^\/\/ (\S+)/.exec(text)![1]!), text.replace(/redis:\/\/[^']+/, url));
  await run('npm', 'run', 'build');
  const app = start('node', 'dist/main.js');
  await until('it has handled an event', () => app.stdout.includes('Invoicing'));
  await app.kill();
  return app.stdout;
}

/** Follows the tutorial's code blocks in a Nest project, and gives the applications that they have started. */
export async function followTutorial(folder: string): Promise<Child[]> {
  const [{ url }, first, second] = await Promise.all([startRedis(), freePort(), freePort()]);
  const { run, start } = shellIn(folder, { REDIS_URL: url });
  const local = (text: string) =>
    text
      .replaceAll(/\b300[01]\b/g, (port) => String(port === '3000' ? first : second))
      .replace('localhost:', '127.0.0.1:')
      .replace(/redis:\/\/[^']+/, url);
  const apps: Child[] = [];
  let stalledId = '';

  async function type(command: string, expected: string): Promise<void> {
    const [, build, variables] = /^(.*) && (.*)node dist\/main\.js$/.exec(command) ?? [];
    if (build) {
      await run('sh', '-c', build);
      const app = start('sh', '-c', `${variables} exec node dist/main.js`);
      await until('it has started', () => app.stdout.includes('successfully started'));
      apps.push(app);
    } else if (command === '^C') {
      await until('receipts are being sent', () => apps.some(({ stdout }) => stdout.includes('receipt t')));
      apps[0]!.signal('SIGINT');
      await apps[0]!.exited;
    } else {
      // A reader is slower than the bus.
      await until(`"${command}" prints "${expected}"`, async () => {
        const output = await run('sh', '-c', command.replace(EVENT_ID, stalledId));
        stalledId = EVENT_ID.exec(output)?.[0] ?? stalledId;
        const parts = expected.replace(EVENT_ID, stalledId).split('…');
        if (parts.every((part) => output.includes(part))) return true;
        throw new Error(output);
      });
    }
  }

  for (const { lang, text } of tokensOf('docs/tutorial.md', 'code')) {
    const [head, removed, added] = text.split('\n');
    const file = join(folder, head!.split(' ')[1]!);
    if (lang === 'ts file') writeFileSync(file, local(text));
    if (lang === 'diff') writeFileSync(file, readFileSync(file, 'utf8').replace(removed!.slice(1), added!.slice(1)));
    for (const step of lang === 'console' ? text.split(/^\$ /m).slice(1) : []) {
      const [command, expected = ''] = step.split('\n');
      await type(local(command!), expected);
    }
  }
  return apps;
}
