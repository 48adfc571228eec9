// Pods that fail, freeze, stop and lose replies at random, judged by a model of the promises.
// MODEL_SEEDS=500 runs more. A seed fixes the choices, though not how the pods interleave.
import { setTimeout as work } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { BusAdmin, EventType, type HandlerContext, PermanentError } from 'nestjs-streambus';
import { connect, newNamespace, startApp, type TestApp } from '../support/app.js';
import { expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { seeded } from '../support/random.js';
import { until } from '../support/until.js';
import { Freezable } from './fixtures/freezable.js';

@EventType('step', { topic: 'payments', key: (step) => step.key!, businessId: 'name' })
class Step {
  constructor(
    readonly name: string,
    readonly key?: string,
  ) {}
}

@EventType('loose', { topic: 'payments', businessId: 'name' })
class Loose {
  constructor(readonly name: string) {}
}

/** What the handler does with an event, until an operator has redriven it. */
type Nature = 'good' | 'flaky' | 'pressed' | 'permanent' | 'poison';
interface Planned {
  name: string;
  nature: Nature;
  before?: Planned;
  id?: string;
  successes: number;
  running: number;
  /** Skipped or deleted, so its key may move on without it. */
  excused?: boolean;
}

const NATURES: Nature[] = [...Array<Nature>(40).fill('good'), 'flaky', 'flaky', 'flaky', 'pressed', 'permanent'];
const firstSeed = Number(process.env.MODEL_FIRST_SEED ?? 1);
const seeds = Array.from({ length: Number(process.env.MODEL_SEEDS ?? 10) }, (_, n) => firstSeed + n);

it.each(seeds)('keeps every promise with seed %i', async (seed) => {
  const random = seeded(seed);
  /** Even seeds have no pod that falls silent, so nothing may run twice. */
  const violent = seed % 2 === 1;
  /** Of every ten seeds, two bring a backlog to fewer pods, which then read it ahead. */
  const backlogs = seed % 10 === 9 || seed % 10 === 0;
  const namespace = newNamespace();
  const redis = connect();
  const stream = `${namespace}:payments`;
  const plan = new Map<string, Planned>();
  const violations: string[] = [];
  const pods = new Set<{ link: Freezable; app: TestApp }>();
  const options = {
    concurrency: random.pick([1, 4, 16]),
    lease: violent ? 150 : '30s',
    retry: { attempts: 4, delay: 2, maxDelay: 10 },
  };

  async function handle(link: Freezable, { name }: Step, ctx: HandlerContext) {
    const event = plan.get(name)!;
    for (let earlier = event.before; earlier; earlier = earlier.before)
      if (earlier.successes === 0 && !earlier.excused) violations.push(`${name} started before ${earlier.name}`);
    if (!violent && event.running + event.successes > 0) violations.push(`${name} ran twice`);
    if (!violent && event.before?.running) violations.push(`${name} overlapped ${event.before.name}`);
    if (!violent && event.nature === 'good' && ctx.attempt > 1) violations.push(`${name} was charged an attempt`);
    event.running++;
    try {
      if (random.chance(0.3)) await work(random.below(4));
      if (event.nature === 'poison') link.freeze();
      await link.thawed;
      if (event.nature === 'poison') throw new Error('The process should have died');
      if (event.nature === 'permanent') throw new PermanentError('never');
      if (event.nature === 'flaky' && random.chance(0.6)) throw new Error('not now');
      if (event.nature === 'pressed' && random.chance(0.6)) ctx.nack('silent', { delay: 2 });
      event.successes++;
    } finally {
      event.running--;
    }
  }

  async function startPod() {
    const link = new Freezable();
    const providers = [group('billing', options, (event, ctx) => handle(link, event, ctx), [Step, Loose])];
    pods.add({ link, app: await startApp({ namespace, redis: link.redis, providers }) });
  }

  const { bus, get } = await startApp({ namespace });
  const admin = get(BusAdmin);
  const keys = Array.from({ length: backlogs ? 400 : random.pick([2, 6, 40]) }, (_, n) =>
    n % 3 ? `k${n}` : `ключ ${n}`,
  );
  const latest = new Map<string, Planned>();

  async function publish(foreign = 0.1) {
    const key = random.chance(0.1) ? undefined : random.pick(keys);
    const nature = violent && random.chance(backlogs ? 0.001 : 0.004) ? 'poison' : random.pick(NATURES);
    const event: Planned = { name: `e${plan.size}`, nature, successes: 0, running: 0, before: latest.get(key!) };
    plan.set(event.name, event);
    if (key) latest.set(key, event);
    const payload = key ? new Step(event.name, key) : new Loose(event.name);
    const raw = () => redis.xadd(stream, '*', 'type', key ? 'step' : 'loose', 'data', JSON.stringify(payload));
    event.id = random.chance(foreign) ? (await raw())! : (await bus.publish(payload)).id;
    if (random.chance(foreign)) await raw();
  }

  async function repair() {
    for (const { id, fields } of await admin.deadLetters('billing')) {
      const event = plan.get(JSON.parse(fields.data ?? '{}').name);
      if (event && random.chance(0.7)) {
        event.nature = 'good';
        await admin.redrive('billing', [id]);
      } else {
        if (event) event.excused = true;
        await admin.skip('billing', [id]);
      }
    }
  }

  const closing: Promise<void>[] = [];
  async function disturb() {
    const pod = random.pick([...pods]);
    const fault = random.pick(['stop', 'lose a reply', 'delete', 'repair', ...(violent ? ['freeze', 'thaw'] : [])]);
    if (fault === 'lose a reply') pod.link.repliesToLose = 1;
    if (fault === 'freeze') pod.link.freeze();
    if (fault === 'thaw') pod.link.thaw();
    if (fault === 'repair') await repair();
    if (fault === 'delete') {
      const event = random.pick([...plan.values()].slice(-30));
      event.excused = true;
      await redis.xdel(stream, event.id!);
    }
    if (fault === 'stop' && !pod.link.frozen) {
      pods.delete(pod);
      closing.push(pod.app.close());
      await startPod();
    }
  }

  for (let n = backlogs ? random.pick([1, 2]) : 3; n > 0; n--) await startPod();
  for (let round = 0; round < 30; round++) {
    if (backlogs && round % 10 === 0) await Promise.all(Array.from({ length: 1_200 }, () => publish(0)));
    for (let n = random.below(20); n >= 0; n--) await publish();
    await disturb();
    if (violent && random.chance(0.3)) await work(random.below(150));
  }

  await until('the group has nothing left to do', async () => {
    for (const { link } of pods) link.thaw();
    await repair();
    const { lag, pending, waiting, dead } = await figuresOf(admin, 'billing');
    return lag + pending + waiting + dead === 0;
  });
  await Promise.all(closing);
  await expectNothingLeft(namespace, 'billing');
  expect(violations).toEqual([]);
  expect([...plan.values()].filter((event) => !event.successes && !event.excused).map(({ name }) => name)).toEqual([]);
});
