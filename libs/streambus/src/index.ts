/**
 * Most applications need only these few names. The rest of this page is mainly the types of their options and results.
 *
 * | To | Use |
 * | --- | --- |
 * | Set the bus up | {@link StreamBusModule} |
 * | Declare and publish events | {@link EventType}, {@link StreamBus} |
 * | Handle events | {@link ConsumerGroup}, {@link Handle}, {@link HandlerContext}, {@link PermanentError} |
 * | Keep a view, and read it | {@link Projection}, {@link Apply}, {@link ProjectionContext}, {@link Projections}, {@link View} |
 * | Check a rule before storing an event | {@link Aggregate}, {@link EventStore} |
 * | Follow a process over time | {@link DurableSaga}, {@link StartOn}, {@link On}, {@link OnDeadline}, {@link SagaContext} |
 * | Deal with errors | {@link StreamBusError}, {@link StreamBusExceptionFilter} |
 * | Operate it | {@link BusHealth}, {@link BusAdmin} |
 *
 * @packageDocumentation
 */

// The module
export { type StreamBusAsyncOptions, StreamBusModule, type StreamBusOptionsFactory } from './nest/stream-bus.module.js';
export type { StreamBusOptions } from './nest/module-options.js';
export type { DurabilityOptions } from './redis/publishing/durability.js';
export type { RedisSource } from './redis/connection/clients.js';
export type { PersonalDataOptions } from './redis/personal/personal-data.js';
export type { ContextOptions } from './core/context.js';
export type { Duration } from './core/options.js';
export type { TopicOptions } from './core/topic.js';
export { PermanentError, StreamBusError, type StreamBusErrorCode, type StreamBusErrorReason } from './core/errors.js';

// Events and publishing
export type { EventClass } from './core/events/declarations.js';
export { EventType, type EventTypeOptions } from './core/events/event-type.js';
export type { EventMeta } from './core/events/entry.js';
export type { EventTimes } from './core/events/time.js';
export { Personal } from './core/events/personal.js';
export { SubjectErased } from './core/personal/subject-erased.js';
export { Apply } from './core/events/apply.js';
export { type InTransaction, type PublishAllOptions, StreamBus } from './core/stream-bus.js';
export type { PublishOptions } from './core/publishing/event-publisher.js';
export type { OutboxReceipt, Receipt } from './core/publishing/receipt.js';

// Consuming
export type { DeadLetter } from './core/consuming/dead-letter.js';
export {
  ConsumerGroup,
  Handle,
  HandleBatch,
  type HandleBatchOptions,
  type HandleOptions,
  OnDeadLetter,
} from './core/consuming/decorators.js';
export type { ConsumerGroupOptions } from './core/consuming/group-options.js';
export type { BatchContext, BatchItem, HandlerContext, NackMode } from './core/consuming/handler-context.js';

// Projecting
export { Projection, type ProjectionOptions } from './core/projecting/projection.js';
export type { ProjectionContext, ProjectionTables, WritableView } from './core/projecting/context.js';
export { Projections } from './nest/projecting/projections.js';
export type { View } from './core/projecting/views/view.js';
export type { ViewListOptions, ViewQueryOptions, ViewReadOptions } from './core/projecting/views/view-options.js';
export type { ViewPage } from './core/projecting/views/reads.js';
export type { ReplayResult } from './core/projecting/checkpoint.js';
export type {
  JobOptions,
  JobProgress,
  ProjectionJob,
  RebuildOptions,
  RebuildResult,
  RepairOptions,
  RepairResult,
  ReplayOptions,
} from './core/projecting/jobs/job.js';
export type { Bound } from './core/log/range.js';
export type { ProjectionAdmin } from './ops/projections/projection-admin.js';
export type { ProjectionStatus, ProjectionStreamStatus } from './ops/projections/projection-status.js';

// Event store
export { Aggregate, type AggregateClass, type AggregateOptions } from './core/event-store/aggregate.js';
export type { Loaded } from './core/event-store/aggregate-loader.js';
export {
  type AppendOptions,
  type Decide,
  EventStore,
  type ExecuteOptions,
  type LoadOptions,
  type ReadOptions,
  type StoredEvent,
} from './core/event-store/event-store.js';

// Sagas
export {
  DurableSaga,
  type DurableSagaOptions,
  On,
  OnDeadline,
  type SagaContext,
  StartOn,
} from './core/sagas/decorators.js';

// Messaging
export type { RepeatOptions } from './core/scheduling/recurrence.js';
export type { ScheduleOptions, ScheduleReceipt } from './core/scheduling/schedule.js';
export { type BroadcastContext, OnBroadcast } from './core/broadcasting/on-broadcast.js';
export type { Observed, ObserveOptions } from './core/observing/observe.js';

// From a request to a screen
export { StreamBusExceptionFilter } from './nest/exception-filter.js';
export { tokenOf } from './core/log/token.js';
export type { LiveMessage, LiveOptions } from './core/observing/live-options.js';

// Operations
export { BusAdmin, type BusAdminOptions } from './ops/bus-admin.js';
export type { TopicChanges } from './ops/topics/topic-admin.js';
export type { TopicStatus } from './ops/topics/topic-status.js';
export type { ConsumerStatus, GroupStatus } from './ops/groups/group-status.js';
export type {
  DeadLetterChoice,
  DeadLetterCount,
  DeadLetterFilter,
  DeadLetterQuery,
  RedriveOptions,
} from './ops/groups/dead-letters.js';
export type { CompletedEvent, PendingEntry, WaitingRetry } from './ops/groups/listings.js';
export type { FlowStatus } from './core/consuming/flow/ports.js';
export type { PageQuery } from './ops/groups/paging.js';
export type { BackfillOptions, BackfillResult } from './ops/groups/backfill.js';
export type { LedgerRecord } from './ops/groups/ledger-records.js';
export type { ScheduledEvent, SchedulePage, ScheduleQuery } from './ops/scheduling/schedule-admin.js';
export type { RecurringEvent } from './ops/scheduling/recurring.js';
export type { SagaHistory, SagaInstance } from './ops/sagas/instance-view.js';
export type { ListedSagaInstance, SagaStatus } from './ops/sagas/saga-admin.js';
export type { Trace, TracedEvent, TraceQuery } from './ops/trace/trace.js';
export type { Catalog } from './ops/catalog/catalog.js';
export type { AuditRecord } from './core/reporting/audit.js';
export type { AuditPage } from './ops/audit/audit-log.js';
export type { BusStatus } from './ops/bus-status.js';
export type { Diagnosis } from './ops/doctor/doctor.js';
export type { Finding } from './ops/doctor/finding.js';
export type { TailedEvent, TailOptions } from './ops/topics/tail.js';
export type { PublishLinesOptions, PublishLinesResult } from './ops/lines/publish-lines.js';
export type { RejectedLine } from './ops/lines/store-lines.js';
export type { ImportOptions, ImportResult } from './ops/lines/import-lines.js';
export type { ExportOptions } from './ops/lines/export-lines.js';
export type { MoveKeysResult } from './ops/personal/move-keys.js';
export type { RestoreOptions, RestoreResult } from './ops/archive/restore.js';
export type { SeekResult } from './ops/groups/seek.js';
export type { TraceStep } from './ops/trace/group-step.js';

// Health
export { BusHealth, type HealthReport } from './ops/bus-health.js';
