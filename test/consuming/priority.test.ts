import { setTimeout as work } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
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
