import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Table from 'cli-table3';
import { Option, program } from 'commander';
import { seeded } from '../test/support/random.js';
import { check } from './check/check.js';
import { type Fault, FAULTS } from './faults.js';
import { atLeast } from './flags.js';
import { readHistory } from './history.js';
import { readOutcome } from './outcome.js';
import { TOPOLOGIES } from './servers.js';
import { planLosses, planStrikes, strike } from './strike.js';
import { startWorld, type WorldOptions } from './world.js';

const flags = program
  .name('npm run chaos --')
  .description('Runs the bus under faults, on servers of its own, and checks its promises.')
  .option('--seed <n>', 'fixes the faults and their victims', atLeast(0), randomInt(1e6))
  .option('--events <n>', 'goes on until this many are confirmed', atLeast(1), 20_000)
  .option('--faults <n>', 'and until this many have struck', atLeast(0), 20)
  .option('--rate <n>', 'events a second', atLeast(1), 1_000)
  .option('--transfers <n>', 'requests a second that race for five wallets', atLeast(1), 20)
  .option('--pods <n>', 'consuming processes; one alone reads its backlogs ahead', atLeast(1), 3)
  .option('--burst <n>', 'rounds of faults between two recoveries', atLeast(1), 1)
  .addOption(new Option('--topology <name>', 'the Redis to start').choices(Object.keys(TOPOLOGIES)).default('sentinel'))
  .option('--no-billing', 'leaves out the group with a transaction for each event, which limits the rate')
  .option('--erasure', 'subjects are erased while the pods read them')
  .option('--archive', 'the topics are archived, with a window of 2 s')
  .option('--checkouts <n>', 'and until this many orders have gone through a saga', atLeast(1))
  .option('--losses <n>', 'and until Redis has lost its data this many times; implies --archive', atLeast(1))
  .addOption(new Option('--everything', 'every feature is on').implies({ erasure: true, checkouts: 1, losses: 1 }))
  .addOption(new Option('--only-losses', 'no other fault strikes').implies({ losses: 20 }))
  .parse()
  .opts<
    Omit<WorldOptions, 'history'> & { seed: number; events: number; faults: number; burst: number; onlyLosses?: true }
  >();

const folder = mkdtempSync(join(tmpdir(), 'streambus-chaos-'));
const history = join(folder, 'history.jsonl');
console.error(`Seed ${flags.seed}. The history is in ${history}, and stays there if the run fails.`);
const world = await startWorld({ ...flags, history });
const lossFaults = world.losses?.faults() ?? [];
const kinds = new Map<Fault, { count: number; aloneMs: number[] }>(
  [...(flags.onlyLosses ? [] : [...FAULTS, ...world.servers.faults]), ...lossFaults].map((fault) => [
    fault,
    { count: 0, aloneMs: [] },
  ]),
);
let [faults, losses, longestMs] = [0, 0, 0];

async function run(): Promise<void> {
  const random = seeded(flags.seed);
  await world.recovered();
  const plan = (flags.onlyLosses ? planLosses : planStrikes)(flags.seed, [...kinds.keys()], flags.burst, flags.pods);
  for (const rounds of plan) {
    // The faults are spread evenly over the events, so a run with few of them goes at full speed in between.
    const due = flags.events * Math.min(1, (faults + 1) / (flags.faults + 1));
    while (world.confirmed() < due) await world.working();
    const hasStruck = faults >= flags.faults && losses >= (flags.losses ?? 0);
    if (hasStruck && world.ordered()) break;
    const names = rounds.map((together) => together.map(({ name }) => name).join(' + '));
    console.error(`${world.confirmed()} events, ${faults} faults. Now: ${names.join('; ')}`);
    const ms = await strike(world, rounds, random);
    const all = rounds.flat();
    faults += all.length;
    for (const fault of all) {
      kinds.get(fault)!.count++;
      losses += fault.losses ?? 0;
    }
    if (all.length === 1) kinds.get(all[0]!)!.aloneMs.push(ms);
    longestMs = Math.max(longestMs, ms);
  }
  await world.finish();
}

function recoveryTable(): string {
  const table = new Table({ head: ['Fault', 'Times', 'Recovery: median', 'Longest'], style: { head: [], border: [] } });
  const seconds = (ms: number | undefined) => (ms === undefined ? '' : `${(ms / 1000).toFixed(1)} s`);
  for (const [{ name }, { count, aloneMs }] of kinds) {
    aloneMs.sort((a, b) => a - b);
    table.push([name, count, seconds(aloneMs[aloneMs.length >> 1]), seconds(aloneMs.at(-1))]);
  }
  return table.toString();
}

try {
  const stalls = await run().then(
    () => [],
    (error: Error) => [{ promise: 'stalled', detail: error.message }],
  );
  // Said at once, since a store that is stuck may not be readable either.
  for (const { detail } of stalls) {
    console.error(`Stalled: ${detail}`);
    for (const member of [...world.pods, ...world.publishers]) console.error(member.describe());
  }
  // After a stall they are still sending, and what they add while the stores are read would count as lost.
  await Promise.all([...world.publishers, ...(stalls.length > 0 ? world.pods : [])].map(({ child }) => child.kill()));
  const verdict = await check(readHistory(history), await readOutcome(world));
  const violations = [...stalls, ...verdict.violations];
  console.log(recoveryTable());
  for (const promise of new Set(violations.map((violation) => violation.promise))) {
    const broken = violations.filter((violation) => violation.promise === promise);
    for (const { detail } of broken.slice(0, 5)) console.log(`Violation (${promise}, of ${broken.length}): ${detail}`);
  }
  const longestRecoveryMs = Math.round(longestMs);
  const byKind = Object.fromEntries(Array.from(kinds, ([{ name }, { count }]) => [name, count]));
  const struck = { faults, byKind, ...(world.losses && { losses }) };
  console.log(
    JSON.stringify({ seed: flags.seed, ...struck, longestRecoveryMs, ...verdict, violations: violations.length }),
  );
  if (violations.length > 0) process.exitCode = 1;
  else rmSync(folder, { recursive: true });
} finally {
  await world.stop();
}
// An erasure or an order that was under way would insist for ever on stores that are gone.
process.exit();
