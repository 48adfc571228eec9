import { afterEach, expect, it, jest } from '@jest/globals';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { BusHealth, ConsumerGroup, Handle } from 'nestjs-streambus';
import { Connection } from '../../libs/streambus/src/redis/connection/connection.js';
import { startApp, type AppOptions } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

const UP = { status: 'up', problems: {} };

function group(name: string, handle: () => unknown = () => {}) {
  @ConsumerGroup(name, { lease: '600ms' })
  class Group {
    @Handle(Paid)
    async paid() {
      await handle();
    }
  }
  return Group;
}

async function startReady(options: AppOptions) {
  const app = await startApp(options);
  const health = app.get(BusHealth);
  await until('it is ready', () => health.readiness().status === 'up');
  return { ...app, health };
}

/** Puts this process's clock two minutes ahead. A loop that still turns catches up with its next pass. */
function skipTwoMinutes() {
  const now = performance.now.bind(performance);
  jest.spyOn(performance, 'now').mockImplementation(() => now() + 120_000);
}

afterEach(() => void jest.restoreAllMocks());

it.each([
  { role: 'consumes', providers: [group('billing')] },
  { role: 'only publishes', providers: [] },
])('is not ready but stays live while Redis is away, in a process that $role', async ({ providers }) => {
  const proxy = await startProxy(redisUrl());
  const { health } = await startReady({ redis: proxy.url, providers });

  proxy.cut();
  await until('it is not ready', () => health.readiness().problems.redis);
  expect(health.liveness()).toEqual(UP);
  skipTwoMinutes();
  await until('its loops have turned again', () => health.liveness().status === 'up');
  expect(health.readiness().status).toBe('down');

  proxy.restore();
  await until('it is ready again', () => health.readiness().status === 'up');
});

it('boots without Redis, and turns ready when Redis comes', async () => {
  const proxy = await startProxy(redisUrl());
  proxy.cut();
  const health = (await startApp({ redis: proxy.url, providers: [group('billing')] })).get(BusHealth);
  expect(health.readiness()).toMatchObject({ status: 'down', problems: { bus: expect.stringContaining('Redis') } });
  expect(health.liveness()).toEqual(UP);

  proxy.restore();
  await until('it is ready', () => health.readiness().status === 'up');
});

it('is not ready but stays live while it drains', async () => {
  let finish: (() => void) | undefined;
  const providers = [group('billing', () => new Promise<void>((resolve) => (finish = resolve)))];
  const { bus, health, close } = await startReady({ providers });
  await bus.publish(paid('a'));
  await until('the handler runs', () => finish);

  const closed = close();
  await until('it is not ready', () => health.readiness().status === 'down');
  expect(health.readiness().problems).toEqual({ bus: 'shutting down' });
  expect(health.liveness()).toEqual(UP);
  finish!();
  await closed;
});

it('is not live once a read loop has silently stopped, and names its group', async () => {
  const { health } = await startReady({ providers: [group('billing'), group('mail')], shutdown: { drain: 0 } });
  const script = Connection.prototype.script;
  let hung = false;
  jest.spyOn(Connection.prototype, 'script').mockImplementation(function (this: Connection, name, keys, args) {
    if (name !== 'consuming/exchange' || !keys.some((key) => key.includes('billing')))
      return script.call(this, name, keys, args) as Promise<never>;
    hung = true;
    return new Promise<never>(() => {});
  });
  await until('an exchange hangs', () => hung);
  expect(health.liveness()).toEqual(UP);

  skipTwoMinutes();
  await until('the other group has turned again', () => !health.liveness().problems['group mail']);
  expect(health.liveness()).toEqual({ status: 'down', problems: { 'group billing': 'reading payments has stopped' } });
});

it('gives indicators that Terminus accepts', async () => {
  const proxy = await startProxy(redisUrl());
  const { get, health } = await startReady({ redis: proxy.url, imports: [TerminusModule.forRoot({ logger: false })] });
  const check = () => get(HealthCheckService).check([health.readinessIndicator(), health.livenessIndicator('loops')]);
  expect(await check()).toMatchObject({ status: 'ok', info: { streambus: UP, loops: UP } });

  proxy.cut();
  await until('it is not ready', () => health.readiness().status === 'down');
  await expect(check()).rejects.toMatchObject({
    status: 503,
    response: { info: { loops: UP }, error: { streambus: { problems: { redis: expect.any(String) } } } },
  });
});
