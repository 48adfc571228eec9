import type { ConsumerGroupOptions } from 'nestjs-streambus';
import type { ContenderName } from '../contenders/contender.js';
import { percentile } from '../figures.js';
import { Crew } from './crew.js';
import { measure, type Trial } from './trial.js';

const PER_SECOND = 1_000;

/** From the publish call in one process to the handler in another. The first third of the events are the warm-up. */
export function latency(contender: ContenderName, fullEvents: number, options: ConsumerGroupOptions = {}): Trial {
  return async (stage) => {
    const events = stage.scaled(fullEvents);
    const pods = await stage.startPods(contender, 2);
    const [publisher, consumer] = [pods[0]!, pods[1]!];
    const site = await stage.newSite(contender);
    const crew = new Crew([consumer], site, { groups: [stage.newName()], options }, { events });
    await Promise.all([crew.start(), publisher.call('startProducing', site.place)]);

    let times: number[] = [];
    const { nodeCpuUs, redisCpuUs } = await measure(stage, pods, events, async () => {
      const published = await publisher.call('publishSteadily', events, PER_SECOND);
      const { latenciesMs, spent } = (await crew.finish())[0]!;
      times = latenciesMs.slice(Math.floor(events / 3));
      return [published, spent!];
    });
    await crew.stopAndCheck();
    const [p50Ms, p95Ms, p99Ms] = [50, 95, 99].map((percent) => percentile(times, percent));
    return { events, p50Ms, p95Ms, p99Ms, nodeCpuUs, ...(redisCpuUs !== undefined && { redisCpuUs }) };
  };
}
