import { Counter, Histogram, type Registry } from 'prom-client';
import type { HandlerContext } from '../core/consuming/handler-context.js';
import type { GroupCounter, GroupLabels, Probe } from '../core/reporting/telemetry.js';

const GROUP_LABELS = ['bus', 'group', 'topic', 'delivery'];

const COUNTERS: Record<GroupCounter, [name: string, help: string]> = {
  received: ['received', 'Events of a handled type that were read, each counted once however often it runs.'],
  succeeded: ['succeeded', 'Events whose handler returned.'],
  duplicates: ['duplicates', 'Events dropped because the ledger had their business ID.'],
  failed: ['failed', 'Attempts that failed.'],
  dead: ['dead', 'Events that became dead letters.'],
  lost: ['lost', 'Events deleted from the stream before the group had finished them.'],
  reclaimed: ['reclaimed', 'Events taken over from a silent consumer.'],
  handedBack: ['handed_back', 'Events given back at no attempt cost.'],
  unhandled: ['unhandled', 'Events passed because the group does not handle their type.'],
  cancelled: ['cancelled', 'Events that an operator cancelled.'],
};

/** Counts and times what this process does. */
export class MetricsProbe implements Probe {
  private readonly stored: Counter;
  private readonly dropped: Counter;
  private readonly counters = new Map<string, Counter>();
  private readonly handlerSeconds: Histogram;
  private readonly known = new WeakMap<GroupLabels, Record<string, string>>();

  constructor(
    registry: Registry,
    private readonly bus: string,
    buckets: number[],
  ) {
    const registers = [registry];
    const counter = (name: string, help: string, labelNames: string[]) =>
      new Counter({ name: `streambus_${name}_total`, help, labelNames, registers });
    this.stored = counter('published', 'Events stored.', ['bus', 'topic']);
    this.dropped = counter('publish_duplicates', 'Events dropped at publish as duplicates.', ['bus', 'topic']);
    for (const [key, [name, help]] of Object.entries(COUNTERS))
      this.counters.set(key, counter(name, help, GROUP_LABELS));
    this.handlerSeconds = new Histogram({
      name: 'streambus_handler_duration_seconds',
      help: 'The time of each run of a handler, failed ones included.',
      labelNames: GROUP_LABELS,
      buckets,
      registers,
    });
  }

  published(topic: string, stored: number, duplicates: number): void {
    this.stored.inc({ bus: this.bus, topic }, stored);
    this.dropped.inc({ bus: this.bus, topic }, duplicates);
  }

  counted(group: GroupLabels, counter: GroupCounter, amount: number): void {
    this.counters.get(counter)?.inc(this.labelsOf(group), amount);
  }

  async aroundHandler(group: GroupLabels, _context: HandlerContext, handle: () => Promise<void>): Promise<void> {
    const start = performance.now();
    try {
      await handle();
    } finally {
      this.handlerSeconds.observe(this.labelsOf(group), (performance.now() - start) / 1_000);
    }
  }

  private labelsOf(group: GroupLabels): Record<string, string> {
    let labels = this.known.get(group);
    if (!labels) {
      labels = { bus: this.bus, ...group };
      this.known.set(group, labels);
      // Prometheus sees no increase in a series that is born at 1, so a group's counters all begin together, at 0.
      for (const counter of this.counters.values()) counter.inc(labels, 0);
    }
    return labels;
  }
}
