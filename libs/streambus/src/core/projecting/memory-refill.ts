import { unlessAway } from '../archiving/archive-access.js';
import { isLost } from '../log/loss-detector.js';
import { waitsForArchive } from '../topic.js';
import { type Generation, updateCatalog } from './catalog.js';
import { type Checkpoint, cursorOf } from './checkpoint.js';
import type { Stretch } from './feed.js';
import { addActive, ensureCreated } from './generations.js';
import { firstCursors, outlineOf } from './outline.js';
import type { ProjectionEnv } from './projection-env.js';

/** A copy in memory does not go back with Redis. Says whether it has applied an event that these streams have lost. */
export async function hasAppliedLost(
  { log }: ProjectionEnv,
  checkpoint: Checkpoint,
  stretches: readonly Stretch[],
): Promise<boolean> {
  const lost = stretches.map(async ({ stream }) => {
    const { newest } = cursorOf(checkpoint, stream.name);
    return newest !== undefined && !waitsForArchive(stream.topic) && unlessAway(isLost(log, stream, newest));
  });
  return (await Promise.all(lost)).includes(true);
}

/** Replaces all generations with an empty one, which is then filled from what is left of this one's events. */
export async function refill(env: ProjectionEnv, generation: Generation, checkpoint: Checkpoint): Promise<void> {
  env.logger.error('Redis has lost events that this copy in memory had applied, so it is filled again');
  const outline = outlineOf(generation, checkpoint);
  const { number } = await updateCatalog(env.store, (catalog) => addActive(catalog, env.definition, outline));
  // As at a boot, it goes without what retention has trimmed meanwhile.
  const cursors = firstCursors(outline);
  for (const cursor of Object.values(cursors)) cursor.floating = true;
  await ensureCreated(env, number, cursors);
}
