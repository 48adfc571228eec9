import { describe, expect, it } from '@jest/globals';
import { payments } from '../projecting/fixtures/projections.js';
import { startApp } from '../support/app.js';
import { startChild } from '../support/child.js';
import { type Paid, paid } from '../support/events.js';
import { until } from '../support/until.js';
import { watchFeed } from './fixtures/web.js';

const idsOf = (events: Paid[]) => events.map(({ paymentId }) => paymentId);
const spread = (round: number) => Array.from({ length: 20 }, (_, n) => paid(`a${n}`, round));

describe.each(['Express', 'Fastify'])('on %s', (platform) => {
  async function startHost() {
    const { bus, namespace } = await startApp({ topics: { payments: { partitions: 4 } } });
    const child = startChild('test/views/fixtures/host.ts', { args: [platform, namespace] });
    const { origin } = await child.waitFor('it listens', (message) => message.origin);
    const watch = (lastEventId = '', query = '') => watchFeed(`${origin}/live${query}`, lastEventId);
    return { bus, child, origin, watch };
  }

  it('gives a browser each event once over partitions, through reconnections before and after its first', async () => {
    const web = await startHost();
    await web.bus.publishAll(spread(1));
    const first = await web.watch();
    expect(await first.has(1)).toEqual(['start']);
    first.response.destroy();

    const [expected, got] = [[] as string[], [] as string[]];
    let { id } = first;
    for (let round = 2; round < 8; round += 2) {
      await web.bus.publishAll(spread(round));
      const feed = await web.watch(id);
      await web.bus.publishAll(spread(round + 1));
      expected.push(...idsOf([...spread(round), ...spread(round + 1)]));
      // It breaks off at a message in the middle.
      await feed.has(expected.length - got.length);
      const [message] = [...feed.text.matchAll(/id: (.*)\ndata/g)].slice(24);
      id = message![1]!;
      got.push(...feed.got.slice(0, 25));
      feed.response.destroy();
    }
    got.push(...(await (await web.watch(id)).has(expected.length - got.length)));
    expect(got.toSorted()).toEqual(expected.toSorted());
    expect(got.filter((one) => one.startsWith('a7-'))).toEqual(idsOf(payments('a7', 2, 7)));
  });

  it('sends a slow browser events only as it reads, holds up no other, and closes beside it', async () => {
    const web = await startHost();
    const [slow, quick] = [await web.watch('', '?key=slow'), await web.watch('', '?key=quick')];
    slow.response.pause();
    await web.bus.publishAll(payments('slow', 1, 1_000));
    for (let n = 1; n <= 50; n++) await web.bus.publish(paid('quick', n)).then(() => quick.has(n + 1));
    // What the kernel's buffers take, of 50 MB.
    web.child.send({});
    expect((await web.child.waitFor('it has counted', ({ calls }) => calls >= 0)).calls).toBeLessThan(400);
    slow.response.resume();
    const [, ...got] = await slow.has(1_001);
    expect(got.map(([pence, call]) => pence - call)).toEqual(Array(1_000).fill(1));

    slow.response.pause();
    await web.bus.publishAll(payments('slow', 1_001, 2_000));
    await web.bus.publish(paid('quick', 51)).then(() => quick.has(52));
    web.child.signal('SIGTERM');
    await web.child.exited;
    await until('the feed has ended', () => quick.ended);
    expect(quick.response.complete).toBe(true);
  });

  it('answers a bad, foreign or oversized place, and a bad key, with 400', async () => {
    const web = await startHost();
    const keyed = await web.watch('', '?key=a');
    await keyed.has(1);
    for (const id of ['1-0', 'clicks.0.1-0', 'payments.0.1-0', keyed.id, 'payments.0.1-0~'.repeat(500)])
      expect((await web.watch(id)).status).toBe(400);
    for (const query of ['?key=', '?key=a&key=b', `?key=${'k'.repeat(513)}`])
      expect((await web.watch('', query)).status).toBe(400);
  });

  it('answers with the right status, and shows the message only with 400 and 409', async () => {
    const { origin } = await startHost();
    async function post(path: string, body: object) {
      const request = { method: 'POST', headers: { 'content-type': 'application/json', connection: 'close' } };
      const response = await fetch(`${origin}/${path}`, { ...request, body: JSON.stringify(body) });
      const { message } = (await response.json()) as any;
      return [response.status, response.headers.get('retry-after'), message];
    }
    const view = (method: string, ...args: unknown[]) => post('view', { method, args });
    const told = (status: number, part: string) => [status, null, expect.stringContaining(part)];
    const hidden = [500, null, 'Internal server error'];

    const payment = { account: 'a', paymentId: 'p', pence: 1 };
    await post('publish', payment);
    expect(await post('publish', { ...payment, pence: 'one' })).toEqual(told(400, 'pence'));
    expect(await post('publish', { ...payment, pence: 2 })).toEqual(told(409, 'another payload'));
    expect(await post('publish', { ...payment, size: 2e6 })).toEqual([413, null, 'Payload Too Large']);

    expect(await view('get', 'x'.repeat(513))).toEqual(told(400, '512 bytes'));
    expect(await view('get', 'a', { after: 'soon' })).toEqual(told(400, 'token'));
    expect(await view('list', { cursor: '!' })).toEqual(told(400, 'cursor'));
    expect(await view('query', { orderBy: { pence: 'asc' }, cursor: '!' })).toEqual(told(400, 'cursor'));
    expect(await view('query', { limit: 1_001 })).toEqual(told(400, 'limit'));
    expect(await view('query', { where: { seller: { $ne: '' } } })).toEqual(told(400, 'seller'));
    // The program's own faults.
    expect(await view('query', { limt: 1 })).toEqual(hidden);
    expect(await view('query', { where: { buyer: 'b1' } })).toEqual(hidden);

    const passing = [
      'TIMEOUT',
      'REDIS_UNAVAILABLE',
      'REDIS_BEHIND',
      'ARCHIVE_UNAVAILABLE',
      'KEYS_UNAVAILABLE',
      'CLOSED',
    ];
    for (const error of [...passing.map((code) => ({ code })), { code: 'INVALID_CONFIG', reason: 'topic-moved' }])
      expect(await post('throw', error)).toEqual([503, '1', 'Service Unavailable']);
    const own = ['INVALID_CONFIG', 'UNKNOWN_EVENT', 'HISTORY_TRIMMED', 'NOT_FOUND'].map((code) => ({ code }));
    for (const error of [
      ...own,
      { code: 'INVALID_EVENT', reason: 'stored' },
      { code: 'REDIS_UNAVAILABLE', reason: 'command-failed' },
    ])
      expect(await post('throw', error)).toEqual(hidden);
  });
});
