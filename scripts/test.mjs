// Runs jest against real servers, and first installs what is missing. Other arguments go to jest.
//   --quick     only the quicker tests, which need no child process, cluster, packing or browser
//   --servers   only those whose outcome depends on the server, which TEST_REDIS=8.8, 7.0 or valkey picks
//   --release   against the released library, to see a new test fail there
import { join } from 'node:path';
import { locateChromium } from './lib/chromium.mjs';
import { compile } from './lib/compile.mjs';
import { exitWith, runNode } from './lib/foreground.mjs';
import { generate } from './lib/generate.mjs';
import { installIfMissing } from './lib/install.mjs';
import { findOrStartPostgres } from './lib/postgres.mjs';
import { projectRoot, say } from './lib/project.mjs';
import { findOrStartRedis, locateRedis } from './lib/redis.mjs';

const ownFlags = ['--quick', '--servers', '--release'];
const given = process.argv.slice(2);
const [quick, servers, release] = ownFlags.map((flag) => given.includes(flag));

/** What cannot be had fails only the tests that need it, which then say so again. */
const provide = (work) => work.catch((error) => say(error.message));

await exitWith(async () => {
  installIfMissing();
  // Only child processes run the compiled programs.
  await (quick ? generate() : compile());
  // Here, so that no test's time runs out on a download.
  if (!quick || release) await provide(compile({ release: true }));
  if (!quick && !servers) {
    for (const flavour of ['8.8', '7.0', '6.2', 'valkey']) await provide(locateRedis(flavour));
    await provide(locateChromium());
  }
  const redis = await findOrStartRedis();
  const postgres = await provide(findOrStartPostgres());
  try {
    const node = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'];
    const jest = [
      join(projectRoot, 'node_modules/jest/bin/jest.js'),
      ...given.filter((arg) => !ownFlags.includes(arg)),
    ];
    return await runNode([...node, ...jest], {
      REDIS_URL: redis.url,
      TEST_POSTGRES_URL: postgres?.url,
      TEST_TIER: quick ? 'quick' : servers ? 'servers' : 'all',
      TEST_RELEASE: release ? '1' : '',
    });
  } finally {
    await Promise.all([redis.started?.stop(), postgres?.started?.stop()]);
  }
});
