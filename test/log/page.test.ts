import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { MAX_ID, ZERO_ID } from '../../libs/streambus/src/core/log/stream-id.js';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { connect, startApp } from '../support/app.js';

async function setUp() {
  const app = await startApp();
  const { log } = app.get(Runtime).env;
  const [stream] = await log.streams('payments');
  const key = `${app.namespace}:payments`;
  const redis = connect();
  /** Makes `entries` the whole stream, and reads it back in pages. */
  return async (entries: string[][], size: { count: number; bytes: number }) => {
    await redis.del(key);
    await Promise.all(entries.map((fields) => redis.xadd(key, '*', ...fields)));
    const read = (after: string) => log.page(stream, { after, to: MAX_ID, ...size });
    const pages = [await read(ZERO_ID)];
    while (!pages.at(-1)!.ended) pages.push(await read(pages.at(-1)!.entries.at(-1)!.id));
    return pages.map((page) => page.entries.map(({ fields }) => fields));
  };
}

it('gives every entry once and unchanged, whatever its fields and the page size', async () => {
  const readBack = await setUp();
  const text = fc.constantFrom('', 'ab', 'bb', 'aa', 'é', 'è', '\0', '😀', 'x'.repeat(40));
  const usual = fc.tuple(
    ...['type', 'data', 'key', 'version', 'meta'].map((name) => fc.tuple(fc.constant(name), text)),
  );
  const entry = fc
    .oneof(usual, fc.array(fc.tuple(text, text), { minLength: 1, maxLength: 5 }))
    .map((pairs) => pairs.flat());
  const sizes = fc.record({ count: fc.integer({ min: 1, max: 100 }), bytes: fc.integer({ min: 1, max: 5000 }) });
  const property = fc.asyncProperty(fc.array(entry, { maxLength: 120, size: 'max' }), sizes, async (entries, size) => {
    const pages = await readBack(entries, size);
    expect(pages.flat()).toEqual(entries);
    expect(pages.filter((page) => page.length > size.count)).toEqual([]);
  });
  await fc.assert(property, { seed: 3, numRuns: 40 });
});

it('ends a page with the step that passes its bytes, however suddenly entries grow', async () => {
  const readBack = await setUp();
  const entries = (count, bytes) => Array.from({ length: count }, () => ['data', 'x'.repeat(bytes)]);
  const pages = await readBack([...entries(32, 1), ...entries(70, 10_000)], { count: 1000, bytes: 100_000 });
  expect(pages.map((page) => page.length)).toEqual([42, 10, 10, 10, 10, 10, 10]);
});
