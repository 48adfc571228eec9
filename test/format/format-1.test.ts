import { it } from '@jest/globals';
import { finishFormat1Postgres, restoreFormat1Postgres } from './format-1-postgres.js';
import { finishFormat1, restoreFormat1 } from './format-1.js';

it.each([0, 20])('opens format 1 and finishes its work, %i years on', async (years) => {
  await finishFormat1(await restoreFormat1({ years }));
});

it("opens format 1's Postgres tables, a removed projection and entries released by XNACK", async () => {
  await finishFormat1Postgres(await restoreFormat1Postgres());
});
