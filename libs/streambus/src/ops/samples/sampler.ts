import type { Activity } from '../../core/activity.js';
import { Loop } from '../../core/loop.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { namespaceKey } from '../../redis/keys.js';
import { redisTime } from '../../redis/time.js';
import { GroupAdmin } from '../group-admin.js';
import { TopicAdmin } from '../topic-admin.js';
import { type Sample, SAMPLE_FIELDS, sampleOf } from './sample.js';

const [KEPT, KEPT_MS] = [1_440, 86_400_000];

function keyOf({ namespace }: BusEnv, group: string | undefined): string {
  return namespaceKey(namespace, group === undefined ? 'samples' : `samples:${group}`);
}

/** Keeps a day of figures for the dashboard. Whichever process comes first in a minute takes its samples. */
export class Sampler implements Activity {
  readonly name = 'samples';
  private readonly loop: Loop;
  private booting = true;

  constructor(private readonly env: BusEnv) {
    this.loop = new Loop('Sampling figures', () => this.runOnce(), env);
  }

  start(): void {
    this.loop.start();
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  async runOnce(): Promise<number> {
    // A process that boots has better things to do.
    if (this.booting) this.booting = false;
    else await this.sample();
    return this.env.timing.sampleMs;
  }

  private async sample(): Promise<void> {
    const { env } = this;
    const { redis, namespace, timing } = env;
    const atMs = Math.floor(await redisTime(redis));
    const turn = namespaceKey(namespace, `sampling:${Math.floor(atMs / timing.sampleMs)}`);
    if (!(await redis.call('SET', turn, '', 'NX', 'PX', 2 * timing.sampleMs))) return;
    const [topics, groups] = await Promise.all([new TopicAdmin(env).status(), new GroupAdmin(env).status()]);
    const record = (group: string | undefined) => {
      const [key, sample] = [keyOf(env, group), sampleOf({ topics, groups }, atMs, group)];
      return [
        redis.call('RPUSH', key, SAMPLE_FIELDS.map((field) => sample[field]).join(' ')),
        redis.call('LTRIM', key, -KEPT, -1),
        redis.call('PEXPIRE', key, KEPT_MS),
      ];
    };
    await Promise.all([undefined, ...new Set(groups.map(({ name }) => name))].flatMap(record));
  }
}

/** The last day's samples, oldest first, and the time by the same clock. */
export async function readSamples(env: BusEnv, group?: string): Promise<{ now: number; samples: Sample[] }> {
  const [now, lines] = await Promise.all([
    redisTime(env.redis),
    env.redis.call<string[]>('LRANGE', keyOf(env, group), 0, -1),
  ]);
  const samples = lines.map((line) => {
    const values = line.split(' ').map(Number);
    return Object.fromEntries(SAMPLE_FIELDS.map((field, place) => [field, values[place]])) as Sample;
  });
  return { now, samples: samples.filter(({ atMs }) => now - atMs <= KEPT_MS) };
}
