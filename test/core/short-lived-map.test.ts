import { expect, it } from '@jest/globals';
import { ShortLivedMap } from '../../libs/streambus/src/core/collections/short-lived-map.js';

it('keeps its entries and their order through many deletes, also those of a loop over it', () => {
  const map = new ShortLivedMap();
  for (let n = 0; n < 10_000; n++) map.set(n, -n);
  for (const n of map.keys()) if (n % 2_500 !== 1) map.delete(n);
  expect([...map.values()]).toEqual([-1, -2_501, -5_001, -7_501]);
});
