// A name that is used for a topic in the archive, and then for one in Redis, or the other way.
import { describe, expect, it, jest } from '@jest/globals';
import { encodeEvent } from '../../libs/streambus/src/core/events/encode.js';
import { Repeater } from '../../libs/streambus/src/core/scheduling/repeater.js';
import { seriesStoresOf } from '../../libs/streambus/src/redis/scheduling/series-store.js';
import { linesOf, startArchived } from '../archive/fixtures/archived.js';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

const topics = { payments: { archive: true }, clicks: { archive: false } };
const EVENTS = { payments: paid('A'), clicks: new Clicked('/') };
const HOUR = 3_600_000;
const HOURLY = { every: HOUR, missed: 'all' } as const;

async function dueTimes({ admin }, topic: string): Promise<number[]> {
  return (await linesOf(admin, topic)).map((line) => Date.parse(JSON.parse(line).occurredAt));
}

/** Stores an hourly series where its topic is. No pod gets to it before `turnMs`. */
function plant({ env }, topic: string, times: { arrivedMs: number; nextMs: number }, turnMs = Date.now() + HOUR) {
  const json = JSON.stringify({
    event: encodeEvent(EVENTS[topic]),
    recurrence: { everyMs: HOUR },
    missed: 'all',
    ...times,
  });
  return seriesStoresOf(env)[topic === 'clicks' ? 0 : 1].swap('tick', undefined, { json, turnMs });
}

const storedCounts = async ({ env }) =>
  Promise.all(seriesStoresOf(env).map(async (store) => (await store.all()).length));

async function behindProxy() {
  const proxy = await startProxy(await freshDatabase());
  return { proxy, ...(await startArchived({ database: proxy.url, topics, publishTimeout: '2s' })) };
}

describe('a recurring event', () => {
  it('runs in one store if both got it in the same millisecond', async () => {
    const pod = await startArchived({ topics });
    const nextMs = Date.now() - 1_000;
    await plant(pod, 'payments', { arrivedMs: nextMs - 1, nextMs }, 0);
    await plant(pod, 'clicks', { arrivedMs: nextMs - 1, nextMs }, 0);
    expect(await pod.admin.recurring()).toMatchObject([{ topic: 'payments' }]);
    await until('Redis has none', async () => (await storedCounts(pod))[0] === 0);
    await until('it is published', async () => (await dueTimes(pod, 'payments')).length > 0);
    expect([await dueTimes(pod, 'payments'), await dueTimes(pod, 'clicks')]).toEqual([[nextMs], []]);
  });

  it.each([
    ['clicks', 'payments'],
    ['payments', 'clicks'],
  ])('keeps its next time when two pods move it from %s at once', async (from, to) => {
    const first = await startArchived({ topics });
    const second = await startArchived({ topics, namespace: first.namespace, database: first.database });
    const nextMs = Date.now() + HOUR / 2;
    await plant(first, from, { arrivedMs: nextMs - HOUR, nextMs });
    const { handOver } = Repeater.prototype;
    const handing = jest.spyOn(Repeater.prototype, 'handOver').mockImplementationOnce(async function (name) {
      const predecessor = await handOver.call(this, name);
      await second.bus.repeat('tick', EVENTS[to], HOURLY);
      return predecessor;
    });
    onCleanup(() => handing.mockRestore());
    await first.bus.repeat('tick', EVENTS[to], HOURLY);
    expect(await first.admin.recurring()).toMatchObject([{ topic: to, nextAt: new Date(nextMs).toISOString() }]);
  });

  describe('that left the archive during an outage, which the archive has yet to notice', () => {
    /** One occurrence came due before the move, and Redis has published those since. */
    async function moved() {
      const pod = await startArchived({ topics });
      const movedMs = Date.now() - 5 * HOUR;
      const [owedMs, nextMs] = [movedMs - HOUR / 2, movedMs + 6 * HOUR];
      await plant(pod, 'payments', { arrivedMs: 1, nextMs: owedMs });
      await plant(pod, 'clicks', { arrivedMs: movedMs, nextMs });
      async function expectOnlyOn(topic: string) {
        await until('nothing is owed', async () => (await pod.admin.recurring()).every((one) => one.overdueMs === 0));
        expect(await pod.admin.recurring()).toMatchObject([{ topic, nextAt: new Date(nextMs).toISOString() }]);
        expect([await dueTimes(pod, 'payments'), await dueTimes(pod, 'clicks')]).toEqual([[owedMs], []]);
      }
      return { ...pod, expectOnlyOn };
    }

    it.each(['clicks', 'payments'])('repeats nothing when a pod boots with it on %s', async (topic) => {
      const { bus, expectOnlyOn } = await moved();
      await bus.repeat('tick', EVENTS[topic], HOURLY);
      await expectOnlyOn(topic);
    });

    it('keeps its new topic when that is archived too', async () => {
      const { namespace, database, expectOnlyOn } = await moved();
      await startArchived({ namespace, database, topics: { clicks: { archive: true } } });
      await expectOnlyOn('clicks');
    });
  });

  it('does not come back in the archive after a stop that fails during an outage', async () => {
    const pod = await behindProxy();
    await pod.bus.repeat('tick', EVENTS.payments, HOURLY);
    pod.proxy.cut();
    await pod.bus.repeat('tick', EVENTS.clicks, HOURLY);
    await expect(pod.bus.stopRepeating('tick')).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
    pod.proxy.restore();
    expect(await until('Postgres is back', () => pod.admin.recurring())).toMatchObject([{ topic: 'clicks' }]);
    expect(await pod.bus.stopRepeating('tick')).toBe(true);
    expect(await storedCounts(pod)).toEqual([0, 0]);
  });

  it('is not taken for missing by a pod without the archive', async () => {
    const { bus, namespace } = await startArchived({ topics });
    await bus.repeat('archived', EVENTS.payments, HOURLY);
    await bus.repeat('plain', EVENTS.clicks, HOURLY);
    const plain = await startApp({ namespace });
    await expect(plain.bus.stopRepeating('archived')).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
    expect(await plain.bus.stopRepeating('plain')).toBe(true);
  });
});

describe('a named schedule that cannot replace an archived one is not kept', () => {
  const named = (name: string) => ({ delay: '1h', name }) as const;
  const topicsOf = async ({ admin }) => (await admin.scheduled()).items.map(({ topic }) => topic).toSorted();

  it('during an outage, which holds up no other name', async () => {
    const pod = await behindProxy();
    await pod.bus.schedule(EVENTS.payments, named('rent'));
    pod.proxy.cut();
    await expect(pod.bus.schedule(EVENTS.clicks, named('rent'))).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
    await pod.bus.schedule(EVENTS.clicks, named('other'));
    await pod.bus.schedule(EVENTS.clicks, named('other'));
    pod.proxy.restore();
    expect(await until('Postgres is back', () => topicsOf(pod))).toEqual(['clicks', 'payments']);
  });

  it('by a pod without the archive', async () => {
    const pod = await startArchived({ topics });
    await pod.bus.schedule(EVENTS.payments, named('rent'));
    const { bus } = await startApp({ namespace: pod.namespace });
    await expect(bus.schedule(EVENTS.clicks, named('rent'))).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
    expect(await topicsOf(pod)).toEqual(['payments']);
  });
});
