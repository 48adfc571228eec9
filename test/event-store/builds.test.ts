import { expect, it } from '@jest/globals';
import * as transformer from 'class-transformer';
import * as validator from 'class-validator';
import fc from 'fast-check';
import * as streambus from 'nestjs-streambus';
import { BusAdmin, EventStore } from 'nestjs-streambus';
import { startApp, warnings } from '../support/app.js';
import { builders, evaluate, type Modules } from './fixtures/builders.js';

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
    export function cardOf(snapshotEvery?: number) {
      @Aggregate({ topic: 'cards', snapshotEvery })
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

let folded = 0;
// Through a global, which is no part of the application's code.
Object.assign(globalThis, { countFold: () => folded++ });
const probe = { count: () => (globalThis as any).countFold() };

async function setUp() {
  const { get, logs } = await startApp({ topics: { cards: {} } });
  const lines = Object.entries(HISTORIES).flatMap(([card, events]) =>
    events.map(([type, data]) => JSON.stringify({ type, topic: 'cards', key: card, data: { ...data, card } })),
  );
  await get(BusAdmin).publishLines(lines);
  const store = get(EventStore);
  /** Loads each card twice as a new process, and says how many events the second loads folded. */
  return async (build: Modules) => {
    const packages = {
      'nestjs-streambus': streambus,
      'class-validator': validator,
      'class-transformer': transformer,
      probe,
    };
    const { cardOf, describe } = evaluate(build, packages);
    const statesOf = async (Card: any) => [
      describe((await store.load(Card, 'open')).state),
      describe((await store.load(Card, 'shut')).state),
    ];
    const [expected, Card] = [await statesOf(cardOf()), cardOf(1)];
    expect(await statesOf(Card)).toEqual(expected);
    folded = 0;
    expect(await statesOf(Card)).toEqual(expected);
    expect([folded, warnings(logs, /Snapshots are off/)]).toEqual([0, []]);
    return JSON.stringify(expected);
  };
}

const builds = Object.keys(builders).flatMap((builder) => [false, true].map((minify) => ({ builder, minify })));

it.each(builds)(
  'loads the same with snapshots as without after any edit: $builder, minified $minify',
  async ({ builder, minify }) => {
    const run = await setUp();
    const seed = builds.findIndex((build) => build.builder === builder && build.minify === minify);
    const [choices] = fc.sample(fc.array(fc.boolean(), { minLength: CHOICES, maxLength: CHOICES }), {
      seed,
      numRuns: 1,
    });
    const [edits] = fc.sample(fc.shuffledSubarray([...choices.keys()], { minLength: CHOICES }), { seed, numRuns: 1 });
    const results = new Set<string>();
    // The quickest builder makes every edit, and the others five each.
    if (builder !== 'esbuild') edits.length = 5;
    for (const edit of [undefined, ...edits]) {
      if (edit !== undefined) choices[edit] = !choices[edit];
      const build = await builders[builder](programOf(choices), minify);
      results.add(await run(build)).add(await run(build));
    }
    expect(results.size).toBeGreaterThan(edits.length / 2);
  },
  180_000,
);

it('loads the same with the snapshots of any other build', async () => {
  const run = await setUp();
  const results = new Set<string>();
  for (const { builder, minify } of builds) results.add(await run(await builders[builder](programOf([]), minify)));
  expect(results.size).toBe(1);
});
