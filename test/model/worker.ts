// Runs one job after another on servers of its own. Its parent sends each, and gets a report back.
import { register } from 'node:module';
import fc from 'fast-check';
import { stopPostgres } from '../support/postgres.js';
import { pruned, scenarios } from './generator.js';
import { runOnKit } from './on-kit.js';
import { OnServers } from './on-servers.js';
import type { Fault, Scenario } from './scenario.js';
import { startServers } from './servers.js';

/** A scenario as it is, or the one that a seed gives. A failure of that is shrunk for up to `shrinkMs`. */
export type Job = { id: number } & ({ scenario: Scenario } | { seed: number; shrinkMs: number });

export interface Report {
  id: number;
  /** As it was first run, and the faults that struck then. */
  scenario: Scenario;
  struck: Fault[];
  failure?: { error: string; scenario: Scenario; log: string[] };
}

register('./editions.js', import.meta.url);
const servers = await startServers();

async function run(scenario: Scenario): Promise<Omit<Report, 'id'>> {
  const real = new OnServers(servers, scenario);
  const { struck, log } = real.run.pods;
  try {
    await real.takeAll();
    await runOnKit(real.run.pods.build, real.run.taken);
    return { scenario, struck };
  } catch (error) {
    return { scenario, struck, failure: { error: (error as Error).message, scenario, log: log.slice(-40) } };
  }
}

async function runSeed(seed: number, shrinkMs: number): Promise<Omit<Report, 'id'>> {
  let first: Omit<Report, 'id'> | undefined;
  let shortest: Report['failure'];
  let shrinkUntil = Infinity;
  const tried = new Map<string, boolean>();
  async function holds(generated: Scenario): Promise<boolean> {
    const scenario = pruned(generated);
    // Many smaller scenarios differ only in steps that are pruned.
    const text = JSON.stringify(scenario);
    if (!tried.has(text) && Date.now() < shrinkUntil) {
      const report = await run(scenario);
      if (!first) [first, shrinkUntil] = [report, Date.now() + shrinkMs];
      shortest = report.failure ?? shortest;
      tried.set(text, !report.failure);
    }
    return tried.get(text) ?? true;
  }
  await fc.check(fc.asyncProperty(scenarios, holds), { seed, numRuns: 1, unbiased: true });
  return { ...first!, failure: shortest };
}

async function work(job: Job): Promise<Report> {
  return { id: job.id, ...(await ('scenario' in job ? run(job.scenario) : runSeed(job.seed, job.shrinkMs))) };
}

process.on('message', (job: Job | 'end') => {
  if (job !== 'end') return void work(job).then((report) => process.send!(report));
  void servers
    .stop()
    .then(stopPostgres)
    .then(() => process.exit());
});
process.send!({ ready: true });
