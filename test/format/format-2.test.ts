import { it } from '@jest/globals';
import { finishFormat2, restoreFormat2 } from './format-2.js';

it.each([0, 20])('opens format 2 and finishes its work, %i years on', async (years) => {
  await finishFormat2(await restoreFormat2({ years }));
});
