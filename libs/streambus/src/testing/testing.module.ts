import { type DynamicModule, Module, type Provider } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { configError } from '../core/errors.js';
import { EventStore } from '../core/event-store/event-store.js';
import type { Class } from '../core/marks.js';
import { StreamBus } from '../core/stream-bus.js';
import { findBroadcastListeners } from '../nest/discovery/broadcast-listeners.js';
import { Discovery } from '../nest/discovery/discovery.js';
import { discoverGroupParts } from '../nest/discovery/group-discovery.js';
import { checkWiring } from '../nest/discovery/wiring.js';
import { Projections } from '../nest/projecting/projections.js';
import { discoverProjections } from '../nest/projecting/projectors.js';
import { discoverSagas } from '../nest/discovery/saga-discovery.js';
import { BusAdmin } from '../ops/bus-admin.js';
import { BusHealth } from '../ops/bus-health.js';
import { OfflineBus } from './offline-bus.js';
import { offlineEnv, type StreamBusTestingOptions } from './offline-env.js';
import { eventStoreOn } from './recording.js';
import { TestBus } from './test-bus.js';

/**
 * Takes the place of `StreamBusModule` in a test, and needs no Redis. `StreamBus`, `EventStore` and `Projections.view` work
 * on a recording, which `TestBus` shows and delivers. What only Redis can do fails with `INVALID_CONFIG`.
 */
@Module({})
export class StreamBusTestingModule {
  /** Global, like `StreamBusModule`. Each application gets an empty recording. */
  static forRoot(options: StreamBusTestingOptions = {}): DynamicModule {
    const providers: Provider[] = [
      Discovery,
      {
        provide: OfflineBus,
        inject: [Discovery],
        useFactory: (discovery: Discovery) =>
          new OfflineBus(offlineEnv(options), (parts) => {
            checkWiring(discovery.all().map(({ target }) => target));
            return {
              groups: [...discoverGroupParts(discovery), ...discoverSagas(discovery, parts)],
              projections: discoverProjections(discovery),
              listeners: findBroadcastListeners(discovery),
            };
          }),
      },
      provide(TestBus, (offline) => new TestBus(offline)),
      provide(StreamBus, ({ bus }) => bus),
      provide(EventStore, ({ recording }) => eventStoreOn(recording)),
      provide(Projections, (offline) => ({ ...needingRedis(Projections), view: (name: string) => offline.view(name) })),
      provide(BusAdmin, () => needingRedis(BusAdmin)),
      provide(BusHealth, () => needingRedis(BusHealth)),
    ];
    return { module: StreamBusTestingModule, global: true, imports: [DiscoveryModule], providers, exports: providers };
  }
}

function provide(token: Class, useFactory: (offline: OfflineBus) => object): Provider {
  return { provide: token, inject: [OfflineBus], useFactory };
}

/** Can be injected in place of the class, so that the whole application still boots. */
function needingRedis(target: Class): object {
  const methods = Object.getOwnPropertyNames(target.prototype).filter((method) => method !== 'constructor');
  const refuse = (method: string) => async () => {
    const message = `${target.name}.${method} needs Redis. Test it with StreamBusModule and throwawayNamespace, or override the provider.`;
    throw configError('not-available', message);
  };
  return Object.fromEntries(methods.map((method) => [method, refuse(method)]));
}
