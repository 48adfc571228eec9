import { OfflineProjection } from '../core/projecting/offline-projection.js';
import type { ProjectionDefinition } from '../core/projecting/projection.js';
import type { ViewTarget } from '../core/projecting/view.js';
import type { OfflineEnv } from './offline-env.js';
import type { Recorded } from './recording.js';

/** For a projection with tables of its own, when the test has given no transaction. */
const NO_DATABASE = { query: async () => ({ rows: [], rowCount: 0 }) };

/** One projection, written by the real writer to a memory store. */
export class ProjectionReader {
  readonly target: ViewTarget;
  private readonly projection: OfflineProjection;
  private position = 0;
  private turn: Promise<void> = Promise.resolve();

  constructor(
    definition: ProjectionDefinition,
    private readonly entries: readonly Recorded[],
    { logger, tx }: Pick<OfflineEnv, 'logger' | 'tx'>,
  ) {
    const given = typeof definition.store === 'object' ? tx : undefined;
    this.projection = new OfflineProjection(definition, logger, given ?? (definition.tables && NO_DATABASE));
    const { target } = this.projection;
    this.target = {
      ...target,
      // Only a read with `after` asks this, and it would otherwise wait for a delivery that nobody requests.
      streamOf: async (topic, partition) => {
        await this.readThrough(entries.length);
        return target.streamOf(topic, partition);
      },
    };
  }

  /** Fails with `APPLY_FAILED`, and then stays before that event. */
  readThrough(count: number): Promise<void> {
    const read = async () => {
      for (; this.position < count; this.position++) {
        const { receipt, fields } = this.entries[this.position]!;
        await this.projection.apply(receipt.topic, receipt.id, fields);
      }
    };
    return (this.turn = this.turn.then(read, read));
  }
}
