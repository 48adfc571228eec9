import { setTimeout as work } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { EventType } from 'nestjs-streambus';
import { postgresArchive } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { connect, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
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

const jobsOf = (Job: any, count: number) => Array.from({ length: count }, () => new Job());

it.each([
  ['strict', { priority: { weights, strict: true } }],
  ['steep weights', { priority: { weights: { critical: 1000 } } }],
  ["a tenant's limit", { priority: { weights, strict: true }, rateLimit: { max: 20, per: 200, by: () => 'tenant' } }],
])('lets light events close a breaker that bad heavy ones have opened, with %s', async (_, options) => {
  let handled = 0;
  const handler = (_event: unknown, { topic }: any) => {
    if (topic === 'critical') throw new Error('A bad event');
    handled++;
  };
  const breaker = { failures: 5, probeEvery: '500ms' };
  const { bus, logs } = await startApp({ providers: [group('jobs', { ...options, breaker }, handler, classes)] });
  await bus.publishAll(jobsOf(classes[0], 1000));
  await until('the breaker opens', () => logs.some(({ msg }) => msg.startsWith('The breaker is open')));
  await bus.publishAll(jobsOf(classes[2], 40));
  expect(await until('the light ones are handled', () => handled >= 40 && handled)).toBe(40);
});

describe('with a heavy backlog that only the archive has', () => {
  async function prepare() {
    const proxy = await startProxy((await freshDatabase()).url);
    const pool = new pg.Pool({ connectionString: proxy.url }).on('error', () => {});
    pool.on('connect', (client) => client.on('error', () => {}));
    onCleanup(() => void pool.end());
    const setting = { archive: postgresArchive(pool), topics: { critical: { retention: { maxLength: 5 } } } };
    const { bus, namespace } = await startApp(setting);
    await bus.publishAll([...jobsOf(classes[0], 3200), ...jobsOf(classes[2], 300)]);
    const redis = connect();
    await until('it has left Redis', async () => (await redis.xlen(`${namespace}:critical`)) < 200);
    const topics: string[] = [];
    const options = { priority: { weights, strict: true } };
    const start = (atFirst = () => {}) => {
      const jobs = group('jobs', options, (_, { topic }) => topics.push(topic) === 1 && atFirst(), classes);
      return startApp({ ...setting, namespace, providers: [jobs] });
    };
    return { proxy, topics, start };
  }

  it('starts no light event while a page of it is being read', async () => {
    const { topics, start } = await prepare();
    await start();
    await until('all are handled', () => topics.length >= 3500);
    expect(topics.indexOf('low')).toBe(3200);
  });

  it.each(['cut', 'swallow'])('goes on with the light events while the link to Postgres fails by %s', async (how) => {
    const { proxy, topics, start } = await prepare();
    await start(() => proxy[how]());
    await until('the light ones are handled', () => topics.filter((topic) => topic === 'low').length === 300);
    expect(topics.length).toBeLessThan(3500);
    proxy.restore();
    expect(await until('all are handled', () => topics.length >= 3500 && topics.length)).toBe(3500);
  });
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
