import { Loop } from '../background/loop.js';
import { MAX_ID, timeOfId } from '../log/stream-id.js';
import { cursorOf } from './checkpoint.js';
import type { JobHost } from './jobs/job-run.js';

const MIN_INTERVAL_MS = 250;
const BETWEEN_STEPS_MS = 5;

/** Removes a generation's seen business IDs once no unapplied entry could repeat them within `dedup`. */
export function seenSweep(writer: JobHost): Loop {
  const { env, follower } = writer;
  const { name, definition, store, log } = env;
  let cursor: string | undefined;

  async function runOnce(): Promise<number> {
    const opened = follower.active?.opened;
    if (!opened) return MIN_INTERVAL_MS;
    const [{ checkpoint }, startedAt] = [opened, writer.now()];
    const unreadSince = (await env.streams()).map(async (stream) => {
      const { position } = cursorOf(checkpoint, stream.name);
      const [next] = (await log.page(stream, { after: position, to: MAX_ID, count: 1, bytes: 1 })).entries;
      return next ? timeOfId(next.id) : startedAt;
    });
    const beforeMs = Math.min(...(await Promise.all(unreadSince))) - definition.dedup;
    // In its turn, since a repair relies on these records from its first page to its last.
    cursor = await follower.withActive(() => store.forgetSeen(opened.generation, beforeMs, cursor));
    return cursor === undefined ? Math.max(MIN_INTERVAL_MS, definition.dedup / 10) : BETWEEN_STEPS_MS;
  }

  return new Loop(`Sweeping the business IDs of projection "${name}"`, runOnce, env);
}
