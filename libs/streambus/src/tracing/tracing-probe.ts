import { type Attributes, context, ROOT_CONTEXT, type Span, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { HandlerContext } from '../core/consuming/handler-context.js';
import { Run } from '../core/consuming/run.js';
import { StreamBusError } from '../core/errors.js';
import type { EventMeta } from '../core/events/entry.js';
import { definitionOfEvent } from '../core/events/event-type.js';
import { describeFailure, type Failure } from '../core/reporting/failure.js';
import type { Receipt } from '../core/publishing/receipt.js';
import type { GroupLabels, Probe } from '../core/reporting/telemetry.js';
import { readTraceContext, writeTraceContext } from './trace-context.js';

/** Makes spans by OpenTelemetry's semantic conventions for messaging. */
export class TracingProbe implements Probe {
  private readonly tracer = trace.getTracer('nestjs-streambus');

  constructor(private readonly namespace: string) {}

  aroundPublish<T>(events: readonly object[], meta: EventMeta, publish: () => Promise<T>): Promise<T> {
    const topic = sharedBy(events, 'topic');
    const attributes = this.attributes('send', topic, {
      'messaging.batch.message_count': events.length === 1 ? undefined : events.length,
      'messaging.streambus.event.type': sharedBy(events, 'type'),
    });
    const span = this.tracer.startSpan(topic ? `send ${topic}` : 'send', { kind: SpanKind.PRODUCER, attributes });
    writeTraceContext(meta, span.spanContext());
    // The span is not made active: publishes share round trips, so a Redis command belongs to no single span.
    return endAfter(span, async () => {
      const result = await publish();
      if (Array.isArray(result) && result.length === 1) span.setAttributes(attributesOfReceipt(result[0] as Receipt));
      return result;
    });
  }

  aroundHandler({ group, topic }: GroupLabels, run: HandlerContext, handle: () => Promise<void>): Promise<void> {
    const sent = readTraceContext(run.meta);
    // Never the active context, which is that of whatever happened to wake the consumer.
    const parent = sent ? trace.setSpanContext(ROOT_CONTEXT, sent) : ROOT_CONTEXT;
    const attributes = this.attributes('process', topic, {
      'messaging.consumer.group.name': group,
      'messaging.destination.partition.id': String(run.partition),
      'messaging.message.id': run.id,
      'messaging.message.conversation_id': run.meta.correlationId,
      'messaging.streambus.event.type': run.type,
      'messaging.streambus.attempt': run.attempt,
    });
    const options = { kind: SpanKind.CONSUMER, attributes, links: sent ? [{ context: sent }] : [] };
    const span = this.tracer.startSpan(`process ${topic}`, options, parent);
    return endAfter(
      span,
      () => context.with(trace.setSpan(parent, span), handle),
      (error) => (run instanceof Run ? Run.failureOf(run, error) : describeFailure(error)),
    );
  }

  private attributes(operation: 'send' | 'process', topic: string | undefined, own: Attributes): Attributes {
    return {
      'messaging.system': 'streambus',
      'messaging.operation.name': operation,
      'messaging.operation.type': operation,
      'messaging.destination.name': topic,
      'messaging.streambus.namespace': this.namespace,
      ...own,
    };
  }
}

async function endAfter<T>(
  span: Span,
  work: () => Promise<T>,
  describe: (error: unknown) => Failure = describeFailure,
): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const { message, stack } = describe(error);
    const name = error instanceof StreamBusError ? error.code : error instanceof Error ? error.name : '_OTHER';
    span.setAttribute('error.type', name).setStatus({ code: SpanStatusCode.ERROR, message });
    span.recordException({ name, message, stack });
    throw error;
  } finally {
    span.end();
  }
}

/** What the events have in common, if anything. */
function sharedBy(events: readonly object[], field: 'topic' | 'type'): string | undefined {
  try {
    const first = definitionOfEvent(events[0])[field];
    return events.every((event) => definitionOfEvent(event)[field] === first) ? first : undefined;
  } catch {
    // Not an event class. The publish itself reports that, with the event's index.
    return undefined;
  }
}

/** An event that went to the outbox or was scheduled has no stream ID or partition yet. */
function attributesOfReceipt({ id, partition, duplicate }: Partial<Receipt> = {}): Attributes {
  return {
    'messaging.message.id': id,
    'messaging.destination.partition.id': partition?.toString(),
    'messaging.streambus.duplicate': duplicate,
  };
}
