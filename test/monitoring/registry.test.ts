import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { StreamBusMetricsModule } from 'nestjs-streambus/metrics';
import { AggregatorRegistry, Registry } from 'prom-client';
import { startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';

it("counts the namespace's gauges once over several workers", async () => {
  const registry = new Registry();
  const { bus, get } = await startApp({
    imports: [StreamBusMetricsModule.forRoot({ registry })],
    providers: [group('billing', {}, () => {})],
  });
  await get(BusAdmin).pause('billing');
  await bus.publishAll([paid('A'), paid('B')]);
  const scrape = await registry.getMetricsAsJSON();
  const text = await AggregatorRegistry.aggregate([scrape, scrape, scrape, scrape]).metrics();
  expect(text).toMatch(/^streambus_group_paused\S* 1$/m);
  expect(text).toMatch(/^streambus_up\S* 1$/m);
  expect(text).toMatch(/^streambus_published_total\S* 8$/m);
});

it.each([
  ['the bus', { consume: ['nobody'] }],
  [
    'another provider',
    { providers: [{ provide: 'failing', useValue: { onModuleInit: () => Promise.reject(new Error('no')) } }] },
  ],
])('frees the registry for the next application after %s has failed the boot', async (_, options) => {
  const registry = new Registry();
  const imports = () => [StreamBusMetricsModule.forRoot({ registry })];
  await expect(startApp({ imports: imports(), ...options })).rejects.toThrow();
  await (await startApp({ imports: imports() })).bus.publish(paid('A'));
  expect(await registry.metrics()).toMatch(/^streambus_published_total\S* 1$/m);
});
