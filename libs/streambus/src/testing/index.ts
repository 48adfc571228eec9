// Without Redis
export { StreamBusTestingModule } from './testing.module.js';
export type { StreamBusTestingOptions } from './offline-env.js';
export { TestBus } from './test-bus.js';
export { handlerContext, type HandlerContextOptions } from './handler-context.js';
export {
  type AggregateOutcome,
  type AggregateScenario,
  type AggregatesOutcome,
  type AggregatesScenario,
  givenAggregate,
  givenAggregates,
} from './given-aggregate.js';
export { givenProjection, type ProjectionScenario } from './given-projection.js';
export { givenSaga, type SagaOutcome, type SagaScenario } from './given-saga.js';

// On real Redis
export { settle, type SettleOptions } from './settle.js';
export { throwawayNamespace, type ThrowawayNamespace } from './throwaway-namespace.js';
