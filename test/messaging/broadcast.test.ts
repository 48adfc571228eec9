import { expect, it } from '@jest/globals';
import { type BroadcastContext, EventType, OnBroadcast, Personal } from 'nestjs-streambus';
import { postgresKeyStore } from 'nestjs-streambus/postgres';
import { IMPATIENT, connect, startApp } from '../support/app.js';
import { Clicked, paid, Paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

class Listener {
  heard: any[] = [];

  @OnBroadcast(Clicked)
  clicked(event: Clicked, { meta }: BroadcastContext) {
    this.heard.push({ event, meta });
  }
}

it('reaches every process of the namespace that listens, and stores nothing', async () => {
  const first = await startApp({ providers: [Listener] });
  const { namespace } = first;
  const second = await startApp({ namespace, providers: [Listener], consume: false });
  await startApp({ providers: [Listener] });

  expect(await first.bus.broadcast(new Clicked('home'), { meta: { by: 'me' } })).toEqual({ receivers: 2 });
  expect(await first.bus.broadcast(paid('A'))).toEqual({ receivers: 0 });
  for (const pod of [first, second]) {
    await until('it is heard', () => pod.get(Listener).heard.length);
    expect(pod.get(Listener).heard).toStrictEqual([{ event: new Clicked('home'), meta: { by: 'me' } }]);
  }
  expect(await connect().exists(`${namespace}:clicks`)).toBe(0);
});

it('keeps a listener that fails, or changes its event, from affecting another', async () => {
  class Broken {
    @OnBroadcast(Clicked)
    throws(event: Clicked) {
      event.page = 'changed';
      throw new Error('at once');
    }

    @OnBroadcast(Clicked)
    async rejects() {
      throw new Error('later');
    }
  }
  const { bus, get, logs } = await startApp({ providers: [Broken, Listener] });
  await Promise.all(['a', 'b'].map((page) => bus.broadcast(new Clicked(page))));
  await until(
    'all failures are logged',
    () => logs.filter(({ listener }) => listener?.startsWith('Broken.')).length === 4,
  );
  expect(get(Listener).heard.map(({ event }) => event.page)).toEqual(['a', 'b']);
});

it('lets no broadcast overtake one of its topic that waits for a key', async () => {
  @EventType('joined', { topic: 'members', subject: 'member' })
  class Joined {
    @Personal() email: string | null = 'someone@example.com';
    constructor(readonly member: string) {}
  }
  @EventType('left', { topic: 'members' })
  class Left {
    constructor(readonly member: string) {}
  }
  const heard: string[] = [];
  class Cache {
    @OnBroadcast(Joined) joined({ member, email }: Joined) {
      heard.push(`${member} is ${email}`);
    }
    @OnBroadcast(Left) left({ member }: Left) {
      heard.push(`${member} left`);
    }
  }
  const personalData = { keys: postgresKeyStore((await freshDatabase()).pool) };
  const { bus, namespace } = await startApp({ personalData });
  await startApp({ personalData, namespace, providers: [Cache] });
  const members = Array.from({ length: 20 }, (_, n) => `m${n}`);
  for (const member of members) for (const event of [new Joined(member), new Left(member)]) await bus.broadcast(event);
  await until('all are heard', () => heard.length === 40);
  expect(heard).toEqual(members.flatMap((member) => [`${member} is someone@example.com`, `${member} left`]));
});

it('validates when sending and when receiving', async () => {
  const { bus, get, logs, namespace } = await startApp({ providers: [Listener] });
  await expect(bus.broadcast(new Paid({} as never))).rejects.toMatchObject({ code: 'INVALID_EVENT' });
  const redis = connect();
  for (const message of ['{', '[1,2]', '["type","clicked","data","{\\"page\\":1}"]']) {
    await redis.publish(`${namespace}::broadcast:clicks:clicked`, message);
  }
  await bus.broadcast(new Clicked('good'));
  await until('the good one is heard', () => get(Listener).heard.length);
  expect(get(Listener).heard).toMatchObject([{ event: { page: 'good' } }]);
  expect(logs.filter(({ msg }) => msg.includes('cannot be read'))).toHaveLength(3);
});

it.each(['cut', 'swallow'] as const)('listens again after its link has failed by %s', async (failure) => {
  const proxy = await startProxy(redisUrl());
  const { get, namespace } = await startApp({ redis: proxy.url, timing: IMPATIENT, providers: [Listener] });
  const sender = await startApp({ namespace });
  proxy[failure]();
  proxy.restore();
  await until('a broadcast is heard', async () => {
    await sender.bus.broadcast(new Clicked('again'));
    return get(Listener).heard.length;
  });
  expect(get(Listener).heard[0].event.page).toBe('again');
});

it('lets a running listener finish at shutdown', async () => {
  const steps: string[] = [];
  const redis = connect();
  class Slow {
    @OnBroadcast(Clicked)
    async clicked() {
      steps.push('began');
      const channel = `${namespace}::broadcast:clicks:clicked`;
      await until('the subscription has ended', async () => (await redis.pubsub('NUMSUB', channel))[1] === 0);
      await bus.publish(paid('A'));
      steps.push('ended');
    }
  }
  const { bus, close, namespace } = await startApp({ providers: [Slow], shutdown: { drain: '20s' } });
  await bus.broadcast(new Clicked('home'));
  await until('it has begun', () => steps.length);
  await close();
  expect(steps).toEqual(['began', 'ended']);
});

it('fails the boot for a class that is no event', async () => {
  class Miswired {
    @OnBroadcast(Date)
    heard() {}
  }
  await expect(startApp({ providers: [Miswired] })).rejects.toThrow(/@OnBroadcast on Miswired.heard was given Date/);
});
