import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import type { Receipt } from 'nestjs-streambus';
import type { KeyPageOptions, Log, LogQuery, StreamRef } from '../../libs/streambus/src/core/log/log.js';
import { MAX_ID, ZERO_ID } from '../../libs/streambus/src/core/log/stream-id.js';
import { partitionOf } from '../../libs/streambus/src/core/topic.js';
import { payments } from '../projecting/fixtures/projections.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';

/** A log over the topic "payments", which has two partitions, and the means to fill it. */
export interface LogUnderTest {
  log: Log;
  /** Stores the events, and lets them reach wherever this log keeps its past. */
  publish(events: object[]): Promise<Receipt[]>;
  /** Makes `entries`, lists of fields, the next of a stream, as another program would. */
  write(stream: StreamRef, entries: string[][]): Promise<string[]>;
}

const ALL = { after: ZERO_ID, to: MAX_ID, count: 1_000, bytes: 1e9 };
const idsOf = (items: { id: string }[]) => items.map(({ id }) => id);

/** What every reader of history relies on. */
export function logContract(open: () => Promise<LogUnderTest>): void {
  async function setUp() {
    const opened = await open();
    const streams = await opened.log.streams('payments');
    const partition = partitionOf('A', 2);
    return { ...opened, streams, stream: streams[partition], other: streams[1 - partition] };
  }

  async function pagesOf(log: Log, stream: StreamRef, query: Partial<LogQuery>) {
    const pages = [await log.page(stream, { ...ALL, ...query })];
    while (!pages.at(-1)!.ended)
      pages.push(await log.page(stream, { ...ALL, ...query, after: pages.at(-1)!.entries.at(-1)!.id }));
    return pages.map(({ entries }) => entries);
  }

  it('names its streams, and gives the extent of an empty one', async () => {
    const { log, streams, stream } = await setUp();
    expect(streams.map(({ name, partition }) => [name, partition])).toEqual([
      ['payments:0', 0],
      ['payments:1', 1],
    ]);
    const extent = { length: 0, added: 0, last: ZERO_ID, deleted: ZERO_ID, trimmed: 0, trimmedThrough: ZERO_ID };
    expect(await log.extent(stream)).toEqual(extent);
    expect(await log.page(stream, ALL)).toEqual({ entries: [], ended: true, extent });
  });

  it('gives any range once and in order, in pages of any size, with the extent', async () => {
    const { log, stream, publish } = await setUp();
    const ids = idsOf([...(await publish(payments('A', 1, 25))), ...(await publish(payments('A', 26, 40)))]);
    expect(await log.extent(stream)).toMatchObject({
      length: 40,
      added: 40,
      first: ids[0],
      newest: ids[39],
      last: ids[39],
    });
    const place = fc.integer({ min: 0, max: 40 });
    const property = fc.asyncProperty(place, place, fc.integer({ min: 1, max: 50 }), async (a, b, count) => {
      const [from, to] = [Math.min(a, b), Math.max(a, b)];
      const pages = await pagesOf(log, stream, { after: ids[from - 1] ?? ZERO_ID, to: ids[to - 1] ?? ZERO_ID, count });
      expect(idsOf(pages.flat())).toEqual(ids.slice(from, to));
      expect(pages.filter((page) => page.length > count)).toEqual([]);
    });
    await fc.assert(property, { seed: 5, numRuns: 30 });
  });

  it('bounds a page in bytes', async () => {
    const { log, stream, publish } = await setUp();
    await publish(Array.from({ length: 100 }, (_, n) => paid('A', n, 'x'.repeat(10_000))));
    const pages = await pagesOf(log, stream, { bytes: 50_000 });
    expect(pages.flat()).toHaveLength(100);
    expect(Math.max(...pages.map((page) => page.length))).toBeLessThanOrEqual(32);
  });

  it("keeps any program's fields as they are, and finds an entry by its ID", async () => {
    const { log, stream, other, write } = await setUp();
    const entries = [
      ['type', 'paid', 'data', '{ "b": 1.0, "a": 9007199254740993 }'],
      ['data', 'not JSON', 'type', 'paid', 'type', 'again'],
      ['type', 'paid', 'data', '"\\u0000"', 'meta', ''],
      ['', '\0', '😀', '\\'],
    ];
    const ids = await write(stream, entries);
    expect((await pagesOf(log, stream, {})).flat()).toEqual(ids.map((id, place) => ({ id, fields: entries[place] })));
    expect(await Promise.all(ids.map((id) => log.entry(stream, id)))).toEqual(entries);
    expect([await log.entry(stream, '1-1'), await log.entry(other, ids[0])]).toEqual([undefined, undefined]);
  });

  it("pages through one key's versions, in either direction", async () => {
    const { log, stream, publish } = await setUp();
    const receipts = await publish([...payments('A', 1, 2), paid('B'), ...payments('A', 3, 4)]);
    await publish([paid('A', 5)]);
    const versions = async (key: string, options: KeyPageOptions) => {
      const { entries, next, version } = await log.keyPage('payments', key, options);
      return [entries.map((entry) => entry.version), next, version];
    };
    expect(await versions('A', {})).toEqual([[1, 2, 3, 4, 5], undefined, 5]);
    expect(await versions('A', { from: 2, limit: 3 })).toEqual([[2, 3, 4], 5, 5]);
    expect(await versions('A', { from: 6 })).toEqual([[], undefined, 5]);
    expect(await versions('A', { order: 'newest-first', limit: 3 })).toEqual([[5, 4, 3], 2, 5]);
    expect(await versions('A', { order: 'newest-first', from: 2 })).toEqual([[2, 1], undefined, 5]);
    expect(await versions('nobody', {})).toEqual([[], undefined, 0]);
    const { entries, partition, trimmed } = await log.keyPage('payments', 'A', { limit: 1 });
    expect([partition, trimmed]).toEqual([stream.partition, false]);
    expect(entries).toEqual([{ version: 1, id: receipts[0].id, fields: await log.entry(stream, receipts[0].id) }]);
    await expect(log.keyPage('unheard-of', 'A')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  it('ends a wait for the stream that has grown, before it or during it, and when it is aborted', async () => {
    const { log, stream, other, publish } = await setUp();
    const watch = log.watch();
    onCleanup(() => watch.close());
    const stop = new AbortController();
    const wait = async (position: string) => {
      const grown = await watch.wait(
        [
          { stream, position },
          { stream: other, position: ZERO_ID },
        ],
        stop.signal,
      );
      return grown.map((one) => one.stream.name);
    };
    const [first] = await publish([paid('A', 1)]);
    expect(await wait(ZERO_ID)).toContain(stream.name);
    const [grown, [second]] = await Promise.all([wait(first.id), publish([paid('A', 2)])]);
    expect(grown).toEqual([stream.name]);
    const waiting = wait(second.id);
    stop.abort();
    expect(await waiting).toEqual([]);
  });
}
