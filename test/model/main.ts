import { readFileSync } from 'node:fs';
import { program } from 'commander';
import { atLeast } from '../../chaos/flags.js';
import { findOrStartPostgres } from '../../scripts/lib/postgres.mjs';
import { type Features, LOSSES, PLAIN, type Scenario } from './scenario.js';
import type { Report } from './worker.js';
import { startWorker } from './workers.js';

/** Each boot declares its classes anew, and class-validator keeps them all. So a worker slows down, and is replaced. */
const SEEDS_FOR_A_WORKER = 170;

const flags = program
  .name('npm run model --')
  .description('Compares the real bus and the test kit with a model of what the manual promises.')
  .option('--from <n>', 'the first seed', atLeast(0), 1)
  .option('--seeds <n>', 'how many', atLeast(1), 2_000)
  .option('--workers <n>', 'processes, each with a Redis of its own', atLeast(1), 3)
  .option('--shrink <seconds>', 'how long to look for a shorter history that fails too', atLeast(0), 300)
  .option('--failures <n>', 'stops after this many', atLeast(1), 1)
  .option('--scenario <file>', 'runs this one, as a failure prints it, once for each seed')
  .parse()
  .opts<{ from: number; seeds: number; workers: number; shrink: number; failures: number; scenario?: string }>();

function print({ error, scenario: { features, steps }, log }: NonNullable<Report['failure']>, seed: number): void {
  const on = Object.entries(features).filter(([name, value]) => value !== PLAIN[name as keyof Features]);
  const lines = steps.map((step) =>
    JSON.stringify(step, (name, value) => (name === 'twice' ? value || undefined : value)),
  );
  console.log(`Seed ${seed} fails. ${error}\n${log.join('\n')}`);
  console.log(`{"features":${JSON.stringify(Object.fromEntries(on))},"steps":[\n${lines.join(',\n')}\n]}`);
}

function readScenario(file: string): Scenario {
  const { features, steps } = JSON.parse(readFileSync(file, 'utf8'));
  return { features: { ...PLAIN, ...features }, steps };
}

const postgres = await findOrStartPostgres();
const totals = { seeds: 0, steps: 0, deploys: 0, faults: 0, ofWhichLosses: 0, failures: 0 };
let next = flags.from;

const hasMore = () => next < flags.from + flags.seeds && totals.failures < flags.failures;

async function runSome(): Promise<void> {
  const worker = await startWorker({ TEST_POSTGRES_URL: postgres.url });
  for (let count = 0; count < SEEDS_FOR_A_WORKER && hasMore(); count++) {
    const seed = next++;
    const task = flags.scenario ? { scenario: readScenario(flags.scenario) } : { seed, shrinkMs: flags.shrink * 1000 };
    const { scenario, failure, struck } = await worker.run(task);
    totals.steps += scenario.steps.length;
    totals.deploys += scenario.steps.filter((step) => step.do === 'deploy').length;
    totals.faults += struck.length;
    totals.ofWhichLosses += struck.filter((fault) => LOSSES.includes(fault as never)).length;
    if (failure) print(failure, seed);
    if (failure) totals.failures++;
    if (++totals.seeds % 20 === 0) console.error(`${totals.seeds} seeds in ${Math.round(process.uptime())} s`);
  }
  await worker.stop();
}

async function work(): Promise<void> {
  while (hasMore()) await runSome();
}

try {
  await Promise.all(Array.from({ length: flags.workers }, work));
} finally {
  await postgres.started?.stop();
}
console.log(JSON.stringify(totals));
process.exit(totals.failures > 0 ? 1 : 0);
