import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Global,
  Module,
} from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { EventStore } from '../core/event-store/event-store.js';
import { assertKnownOptions } from '../core/options.js';
import { ASYNC_OPTIONS } from '../nest/module-options.js';
import { AggregateRepository } from './aggregate-repository.js';
import { Bridge, CQRS_SETTINGS } from './bridge.js';
import { parseCqrsOptions, type StreamBusCqrsOptions } from './options.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<StreamBusCqrsOptions>()
  .setFactoryMethodName('createStreamBusCqrsOptions')
  .build();

// Global, since Nest initialises those first: another provider's `onModuleInit` may publish.
@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [
    { provide: CQRS_SETTINGS, inject: [MODULE_OPTIONS_TOKEN], useFactory: parseCqrsOptions },
    Bridge,
    {
      provide: AggregateRepository,
      inject: [EventStore, Bridge],
      useFactory: (store: EventStore, { eventBus, unawaited }: Bridge) =>
        new AggregateRepository(store, eventBus, unawaited),
    },
  ],
  exports: [AggregateRepository],
})
class StreamBusCqrsCoreModule extends ConfigurableModuleClass {}

/**
 * Makes `@nestjs/cqrs` durable. Import it once, beside `CqrsModule` and `StreamBusModule`: `EventBus.publish` then stores
 * each `@EventType` event, which is acknowledged once its handlers have resolved. Other events stay in memory. Bad
 * options and bad wiring fail the boot with `INVALID_CONFIG`.
 */
@Module({})
export class StreamBusCqrsModule {
  /** Sets up the module with options that are known at import time. */
  static forRoot(options: StreamBusCqrsOptions): DynamicModule {
    return StreamBusCqrsModule.forRootAsync({ useFactory: () => options });
  }

  /** Sets up the module with options that come from other providers. */
  static forRootAsync(
    options: ConfigurableModuleAsyncOptions<StreamBusCqrsOptions, 'createStreamBusCqrsOptions'>,
  ): DynamicModule {
    assertKnownOptions(options, ASYNC_OPTIONS, 'StreamBusCqrsModule.forRootAsync');
    return { module: StreamBusCqrsModule, imports: [StreamBusCqrsCoreModule.registerAsync(options)] };
  }
}
