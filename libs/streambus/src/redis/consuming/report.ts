import type { Logger } from 'pino';
import type { GroupCounter, GroupLabels, Probe } from '../../core/reporting/telemetry.js';

type Notice =
  | { kind: 'lost'; id: string }
  | { kind: 'handed-back'; count: number }
  | { kind: 'reclaimed'; id: string; deliveries: number; from: string }
  | { kind: 'dead'; id: string; attempts: number; error: string; holds: boolean };

/** What a script has counted, and what it wants logged. */
export interface Report {
  counts?: Partial<Record<GroupCounter, number>>;
  notices?: Notice[];
}

/** Passes scripts' reports to the log and the probes. */
export class Reporter {
  constructor(
    private readonly logger: Logger,
    private readonly labels: GroupLabels,
    private readonly probes: readonly Probe[],
    private readonly onDead: () => void,
  ) {}

  report({ counts = {}, notices = [] }: Report): void {
    for (const notice of notices) this.log(notice);
    if (counts.dead) this.onDead();
    for (const probe of this.probes) {
      for (const [counter, amount] of Object.entries(counts))
        probe.counted?.(this.labels, counter as GroupCounter, amount);
    }
  }

  private log(notice: Notice): void {
    const { logger } = this;
    if (notice.kind === 'lost') {
      logger.error(
        { id: notice.id },
        'Event lost: its entry was deleted from the stream before the group had finished it',
      );
    } else if (notice.kind === 'handed-back') {
      logger.info({ count: notice.count }, 'Handed events back');
    } else if (notice.kind === 'reclaimed') {
      logger.warn(
        { id: notice.id, deliveries: notice.deliveries, from: notice.from },
        'Reclaimed an event from a silent consumer',
      );
    } else {
      const remedy = `"streambus dlq redrive ${this.labels.group}" or "dlq skip"`;
      const message = notice.holds
        ? `Dead letter; its key is held until ${remedy}`
        : `Dead letter; it stays until ${remedy}`;
      logger.error({ id: notice.id, attempt: notice.attempts, error: notice.error, holdsKey: notice.holds }, message);
    }
  }
}
