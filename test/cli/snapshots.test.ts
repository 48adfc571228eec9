import { expect, it } from '@jest/globals';
import { compiledPath } from '../../scripts/lib/compiled-path.mjs';
import { startApp } from '../support/app.js';
import { runChild } from '../support/child.js';
import { cliOf } from '../support/cli.js';
import { paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { redisUrl } from '../support/redis.js';

it.each(['Redis', 'Postgres'])(
  'fails a build that needs a new version for its snapshots in %s',
  async (place) => {
    const { bus, namespace, close } = await startApp();
    await bus.publishAll([paid('A', 10), paid('A', 20)]);
    await close();
    const servers = { REDIS_URL: redisUrl(), ARCHIVE_URL: place === 'Postgres' ? (await freshDatabase()).url : '' };
    const deploy = async (FEE: string, VERSION: string) => {
      const env = { ...servers, FEE, VERSION };
      return (await runChild('test/cli/fixtures/fee-pod.ts', { args: [namespace], env })).messages[0].state.pence;
    };
    const check = (FEE: string, VERSION: string) =>
      cliOf(namespace, { ...servers, FEE, VERSION }).run([
        'check',
        '--app',
        compiledPath('test/cli/fixtures/fee-build.ts'),
      ]);

    expect(await deploy('1', '1')).toBe(28);
    const [same, forgetful, raised] = await Promise.all([check('1', '1'), check('2', '1'), check('2', '2')]);
    expect(forgetful.stdout).toMatch(/breaks .* aggregate Takings for key "A" differs .* Raise "version"/);
    expect([same.code, forgetful.code, raised.code]).toEqual([0, 1, 0]);
    expect(await deploy('2', '2')).toBe(26);
  },
  90_000,
);
