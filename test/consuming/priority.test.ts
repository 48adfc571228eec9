import { setTimeout as work } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { EventType } from 'nestjs-streambus';
import { startApp } from '../support/app.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';

const weights = { critical: 6, normal: 3, low: 1 };
const classes = Object.keys(weights).map((topic) => {
  @EventType(topic, { topic })
  class Job {}
  return Job;
});

/** The topics of the first `count` events handled, from three backlogs of that size. */
async function firstHandled(count: number, priority: any, handlerMs: number) {
  const { bus, namespace } = await startApp();
  for (const Job of classes) await bus.publishAll(Array.from({ length: count }, () => new Job()));
  const topics: string[] = [];
  const handler = async (_: unknown, { topic }: any) => {
    topics.push(topic);
    if (handlerMs > 0) await work(handlerMs);
  };
  await startApp({ namespace, providers: [group('jobs', { priority }, handler, classes)] });
  await until('enough are handled', () => topics.length >= count);
  return topics.slice(0, count);
}

it.each([0, 5])('shares three backlogs 6:3:1, within a tenth, with handlers of %i ms', async (handlerMs) => {
  const topics = await firstHandled(2000, { weights }, handlerMs);
  const counts = Object.keys(weights).map((topic) => topics.filter((handled) => handled === topic).length);
  const rounded = counts.map((count, at) => {
    const fair = 200 * Object.values(weights)[at]!;
    return Math.abs(count / fair - 1) < 0.1 ? fair : count;
  });
  expect(rounded).toEqual([1200, 600, 200]);
});

it.each([
  [0, 1000],
  [5, 1000],
  [60, 200],
])('serves the heaviest topic alone when strict, with handlers of %i ms', async (handlerMs, count) => {
  expect(new Set(await firstHandled(count, { weights, strict: true }, handlerMs))).toEqual(new Set(['critical']));
});

it('gives a light topic every slot while the heavy ones are empty', async () => {
  let handled = 0;
  const jobs = group('jobs', { priority: { weights, strict: true } }, () => handled++, classes);
  const { bus } = await startApp({ providers: [jobs] });
  await bus.publishAll(Array.from({ length: 500 }, () => new classes[2]!()));
  expect(await until('all are handled', () => handled >= 500 && handled)).toBe(500);
});

describe("under a tenant's rate limit", () => {
  const rateLimit = { max: 40, per: 200, by: () => 'tenant' };

  /** Two pods share backlogs of 600 events. Gives the topics of all starts but the first window's. */
  async function startLimited(strict: boolean, backlogs = classes) {
    const { bus, namespace } = await startApp();
    for (const Job of backlogs) await bus.publishAll(Array.from({ length: 600 }, () => new Job()));
    const topics: string[] = [];
    const options = { priority: { weights, strict }, rateLimit };
    const providers = [group('jobs', options, (_, { topic }) => topics.push(topic), classes)];
    await Promise.all([1, 2].map(() => startApp({ namespace, providers })));
    const shareOf = async (topic: string) => {
      await until('enough are handled', () => topics.length >= 580);
      return topics.slice(80, 580).filter((handled) => handled === topic).length / 500;
    };
    return { bus, topics, shareOf };
  }

  it('shares its permits by the weights', async () => {
    const { shareOf } = await startLimited(false);
    expect(await shareOf('critical')).toBeGreaterThan(0.45);
    expect(await shareOf('low')).toBeLessThan(0.22);
    expect(await shareOf('low')).toBeGreaterThan(0.03);
  });

  it('gives them to the heaviest topic when strict, and to the next once that is done', async () => {
    const { topics, shareOf } = await startLimited(true);
    expect(await shareOf('critical')).toBeGreaterThan(0.8);
    await until('the next topic has its turn', () => topics.filter((topic) => topic === 'normal').length > 200);
  });

  it('lets no trickle of heavy events starve a light backlog', async () => {
    const { bus, topics } = await startLimited(true, classes.slice(2));
    await until('the light backlog moves', async () => {
      await Promise.all([bus.publish(new classes[0]!()), work(50)]);
      return topics.filter((topic) => topic === 'low').length > 200;
    });
    expect(topics).toContain('critical');
  });
});
