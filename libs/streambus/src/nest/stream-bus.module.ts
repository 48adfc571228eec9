import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Global,
  Module,
} from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { LogObservers } from '../core/observing/log-observers.js';
import { assertKnownOptions } from '../core/options.js';
import { BusAdmin } from '../ops/bus-admin.js';
import { BusHealth } from '../ops/bus-health.js';
import { Discovery } from './discovery/discovery.js';
import { HandlingModule, PublishingModule } from './lifecycle.modules.js';
import {
  ASYNC_OPTIONS,
  parseModuleOptions,
  type Settings,
  SETTINGS_OVERRIDE,
  type StreamBusOptions,
} from './module-options.js';
import { Runtime } from './runtime.js';
import { WiringCheck } from './discovery/wiring-check.js';
import { Projections } from './projecting/projections.js';
import { Projectors } from './projecting/projectors.js';
import { BackgroundHost } from './providers/background-host.js';
import { eventStoreProviders } from './providers/event-store.providers.js';
import { GroupHost } from './providers/group-host.js';
import { publishingProviders } from './providers/publishing.providers.js';

/** What `useClass` and `useExisting` of `forRootAsync` must provide. */
export interface StreamBusOptionsFactory {
  /** Called once, at boot. */
  createStreamBusOptions(): StreamBusOptions | Promise<StreamBusOptions>;
}

/** `useFactory` with `inject`, `useClass` or `useExisting`, and the `imports` that they need. */
export type StreamBusAsyncOptions = ConfigurableModuleAsyncOptions<StreamBusOptions, 'createStreamBusOptions'>;

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<StreamBusOptions>({
  moduleName: 'StreamBus',
})
  .setFactoryMethodName('createStreamBusOptions')
  .build();

/** The providers of each capability. All are exported, and all may inject `Runtime` and `Discovery`. */
const featureProviders = [
  WiringCheck,
  {
    provide: BusHealth,
    inject: [Runtime],
    useFactory: ({ supervisor, env }: Runtime) => new BusHealth(supervisor, env.redis),
  },
  ...publishingProviders,
  GroupHost,
  Projectors,
  Projections,
  ...eventStoreProviders,
  BackgroundHost,
  { provide: LogObservers, inject: [Runtime], useFactory: ({ env, sink }: Runtime) => new LogObservers(env, sink) },
  { provide: BusAdmin, inject: [Runtime], useFactory: ({ env }: Runtime) => new BusAdmin(env) },
];

@Global()
@Module({
  imports: [DiscoveryModule, HandlingModule, PublishingModule],
  providers: [
    {
      provide: Runtime,
      inject: [MODULE_OPTIONS_TOKEN, Discovery, { token: SETTINGS_OVERRIDE, optional: true }],
      useFactory: (options: unknown, { resolve }: Discovery, override?: Partial<Settings>) =>
        new Runtime({ ...parseModuleOptions(options), ...override }, resolve),
    },
    Discovery,
    ...featureProviders,
  ],
  exports: [Runtime, Discovery, ...featureProviders],
})
class StreamBusCoreModule extends ConfigurableModuleClass {}

/**
 * The bus. Import it once, in the root module; what it provides can then be injected anywhere. Bad options and bad wiring
 * fail the boot with `INVALID_CONFIG`. If Redis is down the application still boots, and is not ready until Redis is back.
 */
@Module({})
export class StreamBusModule {
  /** Sets up the bus with options that are known at import time. */
  static forRoot(options: StreamBusOptions): DynamicModule {
    // Through a factory, so that Nest never copies or hashes a logger or a password.
    return StreamBusModule.forRootAsync({ useFactory: () => options });
  }

  /** Sets up the bus with options from a factory or provider. Nothing connects before they have resolved. */
  static forRootAsync(options: StreamBusAsyncOptions): DynamicModule {
    assertKnownOptions(options, ASYNC_OPTIONS, 'StreamBusModule.forRootAsync');
    return { module: StreamBusModule, imports: [StreamBusCoreModule.registerAsync(options)] };
  }
}
