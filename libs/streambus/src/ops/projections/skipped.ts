import { previousId } from '../../core/log/stream-id.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { Stream } from '../../redis/namespace/keys.js';
import type { ProjectionStatus } from './projection-status.js';

/** The events that an operator has made a projection skip, and that it still lacks. A trimmed range has no `id`. */
export async function* skippedEvents(
  env: BusEnv,
  { streams }: ProjectionStatus,
): AsyncGenerator<{ stream: Stream; id?: string }> {
  for (const { stream: name, skipped = [] } of streams) {
    if (skipped.length === 0) continue;
    const stream = (await env.topics.recordedStreams([name.split(':')[0]!])).find((each) => each.name === name)!;
    for (const [from, to] of skipped) {
      const { entries } = await env.log.page(stream, { after: previousId(from), to, count: 1_000, bytes: 1_048_576 });
      yield* entries.length > 0 ? entries.map(({ id }) => ({ stream, id })) : [{ stream }];
    }
  }
}
