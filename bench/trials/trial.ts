import type { Figures } from '../figures.js';
import type { Spent } from '../pod/meter.js';
import type { Pod } from '../pod/pod.js';
import type { Stage } from '../stage.js';

/** One measurement of one contender. It throws if the work was not done in full. */
export type Trial = (stage: Stage) => Promise<Figures>;

/** How many events a process goes through before it is measured, so that its code is compiled. */
export function warmUpOf(events: number): number {
  return Math.min(Math.ceil(events / 8), 10_000);
}

/** Runs the timed part of a trial. `work` gives what each pod spent; the rate is from the first start to the last end. */
export async function measure(
  stage: Stage,
  pods: Pod[],
  events: number,
  work: () => Promise<Spent[]>,
): Promise<Figures> {
  const { server, profilePath } = stage;
  const profiled = profilePath === undefined ? [] : pods.filter(({ contender }) => contender === 'bus');
  for (const pod of profiled) await pod.call('startProfile');
  const redisMeter = await server.startMeter();
  const spent = await work();
  const redis = await redisMeter();
  for (const [n, pod] of profiled.entries()) await pod.call('saveProfile', `${profilePath}-pod${n + 1}.cpuprofile`);

  const elapsedMs = Math.max(...spent.map((pod) => pod.endedAt)) - Math.min(...spent.map((pod) => pod.startedAt));
  return {
    events,
    rate: (events * 1_000) / elapsedMs,
    nodeCpuUs: spent.reduce((sum, { cpuUs }) => sum + cpuUs, 0) / events,
    ...(pods[0]?.contender !== 'nats' && { redisCpuUs: redis.cpuUs / events }),
    longestScriptMs: redis.longestScriptMs,
  };
}

export function expectCount(what: string, actual: number, expected: number): void {
  if (actual !== expected) throw new Error(`Expected ${expected} ${what}, but found ${actual}.`);
}
