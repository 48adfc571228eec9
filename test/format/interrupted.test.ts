import { expect, it } from '@jest/globals';
import { startChild } from '../support/child.js';
import { finishFormat1Postgres, restoreFormat1Postgres } from './format-1-postgres.js';
import { finishFormat1, restoreFormat1 } from './format-1.js';
import { finishFormat2, restoreFormat2 } from './format-2.js';

const images: [string, () => Promise<any>, (restored: any) => Promise<void>][] = [
  ['format 1', restoreFormat1, finishFormat1],
  ['format 1 with Postgres', restoreFormat1Postgres, finishFormat1Postgres],
  ['format 2', restoreFormat2, finishFormat2],
];

/** Starts some pods at the same moment, and gives how each has ended. */
async function migrate({ url, databaseUrl, options }, killAfter: (number | undefined)[]) {
  const place = { url, databaseUrl, namespace: options.namespace, archived: options.archive !== undefined };
  const pods = killAfter.map((writes) =>
    startChild('test/format/fixtures/migrating-pod.ts', { args: [JSON.stringify({ ...place, killAfter: writes })] }),
  );
  await Promise.all(pods.map((pod) => pod.waitFor('it has loaded', ({ loaded }) => loaded)));
  for (const pod of pods) pod.send('begin');
  return Promise.all(pods.map(async (pod) => (await pod.exited).signal ?? (pod.stderr || pod.exit!.code)));
}

it.each(images)(
  'opens %s whole after its migration was killed at each step',
  async (_, restore, finish) => {
    const restored = await restore();
    const isMigrated = async () =>
      !(await restored.redis.hget(`${restored.options.namespace}::registry`, 'migratingFrom'));
    // Each run repeats the steps in Redis until those are done. Then only the steps in Postgres are left.
    let kills = 0;
    do expect(await migrate(restored, [++kills])).toEqual(['SIGKILL']);
    while (!(await isMigrated()));
    expect(kills).toBeGreaterThan(4);
    for (let writes = 1; (await migrate(restored, [writes]))[0] !== 0; writes++) expect(writes).toBeLessThan(20);
    await finish(restored);
  },
  240_000,
);

it.each(images)('opens %s whole when three pods migrate it at once, and one is killed', async (_, restore, finish) => {
  const restored = await restore();
  const [first, second] = await migrate(restored, [undefined, undefined, 2]);
  expect([first, second]).toEqual([0, 0]);
  await finish(restored);
});
