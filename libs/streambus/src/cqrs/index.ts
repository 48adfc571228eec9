export { AggregateRepository, type StoredRoot } from './aggregate-repository.js';
export { StreamBusCqrsModule } from './cqrs.module.js';
export type { StreamBusCqrsOptions } from './options.js';
