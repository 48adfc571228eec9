import { beforeEach, describe, expect, it } from '@jest/globals';
import { MemoryProjectionStore } from '../../libs/streambus/src/core/projecting/memory-store.js';
import type { ProjectionStore } from '../../libs/streambus/src/core/projecting/store.js';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { projectionKeys } from '../../libs/streambus/src/redis/projecting/keys.js';
import { RedisProjectionStore } from '../../libs/streambus/src/redis/projecting/redis-store.js';
import { noProviders } from '../postgres/fixtures/drivers.js';
import { startApp } from '../support/app.js';
import { stores } from './fixtures/stores.js';

const noHook = async () => {};
const awkward = ['', '\0', 'a\0b', '"\\', '__proto__', "'; --", '%_', '1', '01', 'é', '\uffff', '😀', 'x'.repeat(512)];
const byBytes = (a, b) => Buffer.from(a).compare(Buffer.from(b));

describe.each(stores)('the $name store', ({ open }) => {
  let storeOf: (name: string) => ProjectionStore;
  let store: ProjectionStore;

  beforeEach(async () => {
    const [option, { get, namespace }] = [await open(), await startApp()];
    storeOf = (name) => {
      if (option === 'memory') return new MemoryProjectionStore();
      if (option !== 'redis') return option.open(noProviders, namespace).storeOf(name);
      return new RedisProjectionStore(get(Runtime).env.redis, projectionKeys(namespace, name));
    };
    store = storeOf('totals');
    await store.prepare();
    await store.create(1, 'first', noHook);
    await store.setFence(1, 'f');
  });

  const commit = ({ generation = 1, documents = [] as any[], seen = [] as any[], ...rest }) =>
    store.commit(generation, async () => ({
      fence: 'f',
      nextFence: 'f',
      checkpoint: 'next',
      documents: new Map(documents),
      seen: new Map(seen),
      ...rest,
    }));

  async function lookUp(what: 'documents' | 'seen', ids: string[], generation = 1) {
    let found;
    await store.commit(generation, async (reader) => {
      found = await reader[what](ids);
      return { fence: 'none', nextFence: 'none', checkpoint: '', documents: new Map(), seen: new Map() };
    });
    return found;
  }

  const list = async (query = {}) =>
    (await store.list(1, { prefix: '', after: undefined, limit: 100, ...query })).found;

  it('lets exactly one of several swaps of the catalog win', async () => {
    for (const round of ['a', 'b']) {
      const before = await store.catalog();
      const won = await Promise.all([0, 1, 2, 3].map((n) => store.swapCatalog(before, round + n)));
      expect(won.filter(Boolean)).toHaveLength(1);
      const catalog = round + won.indexOf(true);
      expect(await store.catalog()).toBe(catalog);
      expect(await store.get(1, 'none')).toEqual({ catalog, found: undefined });
      expect(await store.list(1, { prefix: '', after: undefined, limit: 1 })).toMatchObject({ catalog });
    }
  });

  it('commits documents, business IDs and the checkpoint together, and keeps them at a second create', async () => {
    expect(await store.setFence(1, 'f')).toEqual({ checkpoint: 'first', empty: true });
    expect(await commit({ documents: Object.entries({ a: '1', b: '2' }), seen: [['p', '1-0']] })).toBe('committed');
    await commit({ documents: Object.entries({ a: '3', b: undefined, c: undefined }) });
    await store.create(1, 'again', noHook);
    expect(await store.setFence(1, 'f')).toEqual({ checkpoint: 'next', empty: false });
    expect(await lookUp('documents', ['b', 'a', 'a'])).toEqual([undefined, '3', '3']);
    expect(await lookUp('seen', ['q', 'p'])).toEqual([undefined, '1-0']);
    expect(await list()).toEqual({ documents: [['a', '3']], more: false });
  });

  it('stores nothing for a writer whose generation was claimed during its batch', async () => {
    const outcome = await store.commit(1, async () => {
      await store.setFence(1, 'other');
      const [documents, seen] = [new Map([['a', '1']]), new Map([['p', '1-0']])];
      return { fence: 'f', nextFence: 'g', checkpoint: 'next', documents, seen };
    });
    expect([outcome, await store.checkpoint(1), (await list()).documents]).toEqual(['fenced', 'first', []]);
    expect(await lookUp('seen', ['p'])).toEqual([undefined]);
  });

  it('commits index entries with their documents, scans and counts them by their bytes, and drops them', async () => {
    const entries = awkward.map((id) => `${id.replaceAll('\0', '')}!\0${id}`).toSorted(byBytes);
    const documents = awkward.map((id) => [id, JSON.stringify(id)]);
    expect(await commit({ documents, indexed: { added: entries, removed: [] }, fence: 'old' })).toBe('fenced');
    await commit({ documents, indexed: { added: [...entries, '!\0gone'], removed: [] } });
    await commit({ indexed: { added: [], removed: ['!\0gone'] } });
    const scan = async (more) =>
      (await store.scan(1, { from: '', to: '\u{10ffff}', descending: false, limit: 99, ...more })).found;
    const rows = entries.map((entry) => [entry, JSON.stringify(entry.slice(entry.indexOf('\0') + 1))]);
    expect(await scan({})).toEqual({ documents: rows, more: false });
    const range = { from: entries[2]!, to: entries[6]! };
    expect(await scan({ ...range, descending: true, limit: 3 })).toEqual({
      documents: rows.slice(3, 6).toReversed(),
      more: true,
    });
    const counts = [range, { from: range.to, to: range.from }, undefined].map(
      async (one) => (await store.count(1, one)).found,
    );
    expect(await Promise.all(counts)).toEqual([4, 0, awkward.length]);
    while (await store.drop(1, noHook));
    expect([await scan({}), (await store.count(1, range)).found]).toEqual([{ documents: [], more: false }, 0]);
  });

  it('accepts one commit for each fence', async () => {
    const outcomes = await Promise.all(['g', 'h', 'i'].map((nextFence) => commit({ nextFence })));
    expect(outcomes.toSorted()).toEqual(['committed', 'fenced', 'fenced']);
  });

  it('passes on the error of a batch, and stores nothing', async () => {
    await expect(store.commit(1, () => Promise.reject(new Error('no')))).rejects.toThrow('no');
    expect(await store.checkpoint(1)).toBe('first');
  });

  it('keeps any text apart and unchanged, in the order of its bytes', async () => {
    const documents = awkward.map((id) => [id, JSON.stringify({ id, list: [], big: 2 ** 53 - 1, half: '\ud800' })]);
    await commit({ documents, seen: awkward.map((id, index) => [id, `${index}-0`]) });
    expect(await lookUp('documents', awkward)).toEqual(documents.map(([, json]) => json));
    expect(await lookUp('seen', awkward)).toEqual(awkward.map((_, index) => `${index}-0`));
    for (const [id, json] of documents) expect((await store.get(1, id)).found).toBe(json);

    const sorted = documents.toSorted(([a], [b]) => byBytes(a, b));
    for (const prefix of awkward) {
      expect((await list({ prefix })).documents).toEqual(sorted.filter(([id]) => id.startsWith(prefix)));
      const following = sorted.filter(([id]) => byBytes(id, prefix) > 0);
      expect(await list({ after: prefix, limit: 2 })).toEqual({
        documents: following.slice(0, 2),
        more: following.length > 2,
      });
    }
  });

  it('ends a page of large documents early', async () => {
    const large = JSON.stringify('x'.repeat(1_000_000));
    for (const id of 'abcdefg') await commit({ documents: [[id, large]] });
    const ids = async (query) =>
      list(query).then(({ documents, more }) => [documents.map(([id]) => id).join(''), more]);
    expect(await ids({})).toEqual(['abcde', true]);
    expect(await ids({ after: 'e' })).toEqual(['fg', false]);
  });

  it('drops a large generation, and leaves other generations and projections alone', async () => {
    const ids = Array.from({ length: 9_000 }, (_, n) => `id${n}`);
    await store.create(2, 'second', noHook);
    await store.setFence(2, 'f');
    await commit({ documents: ids.map((id) => [id, '1']), seen: ids.map((id) => [id, '1-0']) });
    await commit({ generation: 2, documents: [['id1', '2']] });
    expect(await lookUp('seen', ids)).toEqual(ids.map(() => '1-0'));
    while (await storeOf('other').drop(2, noHook));
    while (await store.drop(1, noHook)) expect(await commit({})).toBe('fenced');

    expect([await store.setFence(1, 'g'), await commit({}), (await list()).documents]).toEqual([
      undefined,
      'fenced',
      [],
    ]);
    expect((await lookUp('seen', ids)).filter(Boolean)).toEqual([]);
    expect((await store.get(2, 'id1')).found).toBe('2');
  });
});
