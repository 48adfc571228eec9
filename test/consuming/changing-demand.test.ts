import { expect, it, jest } from '@jest/globals';
import { NO_DEMAND, Prefetch } from '../../libs/streambus/src/core/consuming/prefetch.js';
import { GroupStream } from '../../libs/streambus/src/redis/consuming/group-stream.js';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { seeded } from '../support/random.js';
import { until } from '../support/until.js';

// A pod's room depends on how long its handlers have run, so it can vanish between two lines of code.
it.each([1, 2, 3])(
  'reads only bounded pages, and all events, while its room comes and goes (seed %i)',
  async (seed) => {
    const random = seeded(seed);
    const realDemand = Object.getOwnPropertyDescriptor(Prefetch.prototype, 'demand')!.value;
    jest.spyOn(Prefetch.prototype, 'demand').mockImplementation(function (this: Prefetch, coming) {
      return random.chance(0.25) ? NO_DEMAND : realDemand.call(this, coming);
    });
    const read = jest.spyOn(GroupStream.prototype, 'read');
    onCleanup(() => void jest.restoreAllMocks());

    const handled: number[] = [];
    const { bus, logs } = await startApp({ providers: [group('billing', {}, ({ pence }) => handled.push(pence))] });
    const amounts = Array.from({ length: 200 }, (_, n) => n + 1);
    for (let sent = 0; sent < amounts.length; sent += 20) {
      await bus.publishAll(amounts.slice(sent, sent + 20).map((pence) => paid('A', pence)));
      await until('they are handled', () => handled.length === sent + 20);
    }
    expect(handled).toEqual(amounts);
    expect(read.mock.calls.map(([, count]) => count).filter((count) => !(count >= 1))).toEqual([]);
    expect(logs.filter(({ level }) => level >= 50)).toEqual([]);
  },
);
