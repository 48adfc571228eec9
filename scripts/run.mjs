// Runs a TypeScript program from source, with a Redis at REDIS_URL:  node scripts/run.mjs [--release] FILE [ARGUMENTS]
// With --release, the program gets the released library in place of today's.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { compile } from './lib/compile.mjs';
import { compiledPath } from './lib/compiled-path.mjs';
import { exitWith, runNode } from './lib/foreground.mjs';
import { installIfMissing } from './lib/install.mjs';
import { say } from './lib/project.mjs';
import { findOrStartRedis } from './lib/redis.mjs';

await exitWith(async () => {
  const release = process.argv[2] === '--release';
  const [file, ...args] = process.argv.slice(release ? 3 : 2);
  if (!file) throw new Error('Usage: node scripts/run.mjs [--release] FILE.ts [ARGUMENTS]');
  if (!existsSync(file)) throw new Error(`There is no file ${file}.`);

  installIfMissing();
  await compile({ release });
  const program = compiledPath(resolve(file), { release });
  if (!existsSync(program)) throw new Error(`${file} is not a program under libs, src, test, bench or chaos.`);

  const { url, started } = await findOrStartRedis();
  if (started) say(`Started a temporary Redis, deleted on exit. To reach it:  export REDIS_URL=${url}`);
  try {
    return await runNode(['--enable-source-maps', program, ...args], { REDIS_URL: url });
  } finally {
    await started?.stop();
  }
});
