import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { BusAdmin } from 'nestjs-streambus';
import { startApp } from '../support/app.js';
import { startChild } from '../support/child.js';
import { builders, type Modules } from './fixtures/builders.js';

/** Each «first|second» is a choice, and each changes what the same events fold to. */
const TEMPLATE: Modules = {
  status: `
    export class Status { describe() { return this instanceof «Blocked|Active» ? 'no' : 'yes'; } }
    export class Active extends Status {}
    export class Blocked extends Status {}
    export const RATES = { fee: «1|2», tiers: [10, «20|30»] };
    export function feeOf(pence: number) { return pence > RATES.tiers[1] ? RATES.fee : «5|6»; }
    export class Tally { count = «0|100»; add(n: number) { this.count += «n|2 * n»; } }`,
  events: `
    import { EventType } from 'nestjs-streambus';
    import { IsDate, IsString } from 'class-validator';
    import { Type } from 'class-transformer';
    class Net { pence!: number; total() { return this.pence «+|-» 1; } }
    class Gross { pence!: number; total() { return this.pence * 2; } }
    @EventType('spent', { topic: 'cards', key: 'card' })
    export class Spent {
      «@IsDate()|@IsString()» at!: any;
      @Type(() => «Net|Gross») amount!: any;
      get weight() { return «1|3»; }
    }
    @EventType('blocked', { topic: 'cards', key: 'card' }) export class CardBlocked {}
    @EventType('freed', { topic: 'cards', key: 'card' }) export class CardFreed {}
    export const kinds = [Net, Gross];`,
  main: `
    import { Aggregate, Apply } from 'nestjs-streambus';
    import { count } from 'probe';
    import { CardBlocked, CardFreed, Spent } from './events';
    import { Active, Blocked, feeOf, Status, Tally } from './status';
    const [Shut, Open] = «[CardBlocked, CardFreed]|[CardFreed, CardBlocked]»;
    export function cardOf(options: object) {
      @Aggregate({ topic: 'cards', ...options })
      class Card {
        status: Status = new «Active|Blocked»();
        log: string[] = [];
        pence = «0|7»;
        tally = new Tally();
        @Apply(Spent) spent(event: Spent) {
          count();
          this.pence += event.amount.total() * event.weight «+|-» feeOf(event.amount.pence);
          this.tally.add(1);
          this.log.push(typeof event.at, this.status.describe());
        }
        @Apply(Shut) shut() { this.status = new Blocked(); }
        @Apply(Open) open() { this.status = new Active(); }
      }
      return Card;
    }
    export function purseOf(options: object) {
      @Aggregate({ topic: 'cards', ...options })
      class Purse {
        #pence = 0;
        pence() { return this.#pence; }
        @Apply(Spent) spent(event: Spent) { this.#pence += event.amount.pence; }
      }
      return Purse;
    }
    export const describe = ({ status, tally, ...rest }: any) =>
      ({ ...rest, blocked: status instanceof Blocked, active: status instanceof Active, count: tally.count });`,
};

const CHOICE = /«(.*?)\|(.*?)»/g;
const CHOICES = Object.values(TEMPLATE).join().match(CHOICE)!.length;

function programOf(choices: boolean[]): Modules {
  let place = 0;
  const choose = (_, first: string, second: string) => (choices[place++] ? second : first);
  return Object.fromEntries(Object.entries(TEMPLATE).map(([name, text]) => [name, text.replaceAll(CHOICE, choose)]));
}

const spent = (pence: number) => ['spent', { at: '2026-01-31T09:00:00Z', amount: { pence } }] as const;
const HISTORIES = {
  open: [spent(5), ['blocked', {}], spent(25), ['freed', {}], spent(50)],
  shut: [spent(5), ['freed', {}], spent(25), spent(50), ['blocked', {}]],
} as const;

async function setUp() {
  const { get, namespace } = await startApp({ topics: { cards: {} } });
  const lines = Object.entries(HISTORIES).flatMap(([card, events]) =>
    events.map(([type, data]) => JSON.stringify({ type, topic: 'cards', key: card, data: { ...data, card } })),
  );
  await get(BusAdmin).publishLines(lines);
  /** Runs a build in a new process, and says whether its first loads found snapshots. */
  return async (build: Modules, version: number) => {
    const pod = startChild('test/event-store/fixtures/card-pod.ts', {
      args: [namespace, String(version)],
      input: JSON.stringify(build),
    });
    const { plain, inMemory, stored, purse } = await pod.waitFor('it has loaded', () => true, { timeoutMs: 30_000 });
    for (const loads of [inMemory, stored]) {
      expect(loads.map(({ states }) => states)).toEqual([plain.states, plain.states]);
      expect(loads[1].folded).toBe(0);
    }
    expect(purse).toEqual([80, 80]);
    return stored[0].folded < inMemory[0].folded;
  };
}

const builds = Object.keys(builders).flatMap((builder) => [false, true].map((minify) => ({ builder, minify })));
const IN_CLASS = TEMPLATE.main.slice(TEMPLATE.main.indexOf('class Card')).match(CHOICE)!.length;

it.each(builds)(
  'loads the same with snapshots as without after each deploy: $builder, minified $minify',
  async ({ builder, minify }) => {
    const deploy = await setUp();
    const seed = builds.findIndex((build) => build.builder === builder && build.minify === minify);
    const [[choices, inside, outside]] = fc.sample(
      fc.tuple(
        fc.array(fc.boolean(), { minLength: CHOICES, maxLength: CHOICES }),
        fc.integer({ min: CHOICES - IN_CLASS, max: CHOICES - 1 }),
        fc.nat(CHOICES - IN_CLASS - 1),
      ),
      { seed, numRuns: 1, unbiased: true },
    );
    const build = () => builders[builder](programOf(choices), minify);
    expect([await deploy(await build(), 1), await deploy(await build(), 1)]).toEqual([false, true]);
    // An edit to the class's own text needs no new version, and any other edit does.
    choices[inside] = !choices[inside];
    await deploy(await build(), 1);
    choices[outside] = !choices[outside];
    await deploy(await build(), 2);
  },
  180_000,
);
