import type { Activity } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import { type Sample, sampleOf } from '../../core/reporting/sample.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { addSample, samplesBefore, takeSamplingTurn } from '../../redis/control/dashboard-records.js';
import { redisTime } from '../../redis/connection/time.js';
import { listGroupStatus } from '../groups/group-status.js';
import { TopicAdmin } from '../topics/topic-admin.js';

/** Keeps a day of figures for the dashboard. Whichever process comes first in a minute takes its samples. */
export class Sampler implements Activity {
  readonly name = 'samples';
  readonly mainLoop: Loop;
  private booting = true;

  constructor(private readonly env: BusEnv) {
    this.mainLoop = new Loop('Sampling figures', () => this.runOnce(), env);
  }

  async runOnce(): Promise<number> {
    // Skip the first pass, to keep this work out of the boot.
    if (this.booting) this.booting = false;
    else await this.sample();
    return this.env.timing.sampleMs;
  }

  private async sample(): Promise<void> {
    const { env } = this;
    const atMs = Math.floor(await redisTime(env.redis));
    if (!(await takeSamplingTurn(env, atMs))) return;
    const [topics, groups] = await Promise.all([new TopicAdmin(env).status(), listGroupStatus(env)]);
    const subjects = [undefined, ...new Set(groups.map(({ name }) => name))];
    await Promise.all(subjects.map((group) => addSample(env, group, sampleOf({ topics, groups }, atMs, group))));
  }
}

/** The last day's samples, oldest first, and the time by the same clock. */
export async function readSamples(env: BusEnv, group?: string): Promise<{ now: number; samples: Sample[] }> {
  const now = await redisTime(env.redis);
  return { now, samples: await samplesBefore(env, group, now) };
}
