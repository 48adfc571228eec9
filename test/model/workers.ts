import { startChild } from '../support/child.js';
import type { Job, Report } from './worker.js';

type Task = Job extends infer Each ? (Each extends Job ? Omit<Each, 'id'> : never) : never;

/** A process that runs scenarios, one at a time. */
export async function startWorker(env: Record<string, string> = {}) {
  const child = startChild('test/model/worker.ts', { env });
  await child.waitFor('its servers are up', ({ ready }) => ready, { timeoutMs: 120_000 });
  let jobs = 0;
  return {
    async run(task: Task): Promise<Report> {
      const id = ++jobs;
      child.messages.length = 0;
      child.send({ ...task, id });
      return child.waitFor('the scenario has run', (report) => report.id === id, { timeoutMs: 3_600_000 });
    },

    async stop(): Promise<void> {
      child.send('end');
      await child.exited;
    },
  };
}
