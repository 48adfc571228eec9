import { expect, it } from '@jest/globals';
import { stores } from '../projecting/fixtures/stores.js';
import { seeded } from '../support/random.js';
import { startDocuments } from './fixtures/documents.js';

const NUMBERS = [0, 1, -1, 2, 10, 0.1, -0.1, 1.5, -1.5, 1e21, -1e21, 5e-324, -5e-324, 2 ** 53, 1.7e308];
const TEXTS = [
  '',
  'a',
  'A',
  'ab',
  'a b',
  '10',
  '2',
  'é',
  'z',
  '\uffff',
  '😀',
  '\0',
  'a\0',
  'a\x01',
  'a\x02',
  'a\x03',
  "'; --",
  '%_*[',
];
const OTHERS = [true, false, null, undefined, [1], { a: 1 }];
const indexes = [['a'], ['a', 'b'], ['b', 'a', 'c']];

const indexed = (value) => (['string', 'number', 'boolean'].includes(typeof value) ? value : null);
const rank = (value) => ['object', 'boolean', 'number', 'string'].indexOf(typeof value);
const compare = (a, b) =>
  rank(a) - rank(b) || (typeof a === 'string' ? Buffer.from(a).compare(Buffer.from(b)) : Math.sign(a - b));
const BOUNDS = { gt: [1], gte: [0, 1], lt: [-1], lte: [-1, 0] };

function matches(value, condition): boolean {
  if (typeof condition !== 'object' || condition === null) return value === condition;
  return Object.entries(condition).every(
    ([kind, bound]) => typeof bound === typeof value && BOUNDS[kind].includes(Math.sign(compare(value, bound))),
  );
}

/** What the manual promises, by a plain sort. */
function expected(all: Map<string, any>, { where, orderBy }): string[] {
  const at = (id: string, name: string) => indexed(all.get(id)[name]);
  const ids = [...all.keys()].filter((id) => Object.keys(where).every((name) => matches(at(id, name), where[name])));
  ids.sort(
    (x, y) =>
      Object.keys(orderBy).reduce((order, name) => order || compare(at(x, name), at(y, name)), 0) || compare(x, y),
  );
  return Object.values(orderBy).includes('desc') ? ids.toReversed() : ids;
}

it.each(stores)('gives the pages and counts of a plain sort on the $name store', async ({ open }) => {
  const { below, pick, chance } = seeded(process.env.SEED ?? 1);
  const app = await startDocuments({ store: await open(), indexes });
  const all = new Map<string, any>();
  let found = 0;

  for (let round = 0; round < 6; round++) {
    // Few values, so that there are ties.
    const values = Array.from({ length: 7 }, () => pick<unknown>(pick([NUMBERS, NUMBERS, TEXTS, TEXTS, OTHERS])));
    const changes = Array.from({ length: 90 }, (): [string, unknown] => [
      `${below(6)}${pick(TEXTS)}`,
      chance(0.15) ? undefined : { a: pick(values), b: pick(values), c: pick(values) },
    ]);
    for (const [id, value] of changes)
      if (value) all.set(id, value);
      else all.delete(id);
    await app.put(changes);
    if (round === 3) await app.projections.rebuild('documents');

    for (let n = 0; n < 30; n++) {
      const index = pick(indexes);
      const fixed = below(index.length + 1);
      const like = all.get(pick([...all.keys()]));
      const where = Object.fromEntries(
        index
          .slice(0, fixed)
          .toReversed()
          .map((name) => [name, indexed(like[name])]),
      );
      const bounds = pick<unknown[]>([NUMBERS, TEXTS, [true, false]]);
      if (fixed < index.length && chance(0.5))
        where[index[fixed]!] = Object.fromEntries([0, 1].map(() => [pick(Object.keys(BOUNDS)), pick(bounds)]));
      const direction = pick(['asc', 'desc']);
      const orderBy = Object.fromEntries(
        index.slice(Math.min(fixed, index.length - 1)).map((name) => [name, direction]),
      );
      const ids = expected(all, { where, orderBy });
      found += ids.length;
      expect({
        where,
        orderBy,
        ids: await app.ids({ where, orderBy }, 1 + below(25)),
        count: await app.view.count({ where }),
      }).toEqual({
        where,
        orderBy,
        ids,
        count: ids.length,
      });
    }
  }
  expect(found).toBeGreaterThan(2_000);
});
