import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { startWorker } from './workers.js';

let worker;
beforeAll(async () => {
  worker = await startWorker();
}, 180_000);
afterAll(() => worker.stop());

it.each([1, 2, 3, 4, 5, 6, 7, 8])(
  'gives what the model gives, on the servers and on the test kit, with seed %i',
  async (seed) => expect((await worker.run({ seed, shrinkMs: 0 })).failure).toBeUndefined(),
  180_000,
);
