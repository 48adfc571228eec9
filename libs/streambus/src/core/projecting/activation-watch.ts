import { Loop } from '../background/loop.js';
import { DEFAULT_TIMING } from '../time/timing.js';
import { type Catalog, findGeneration, readCatalog, updateCatalog } from './catalog.js';
import { activation } from './generations.js';
import { hasWriter } from './ports.js';
import type { ProjectionEnv } from './projection-env.js';

/** A lease is also vacant for a moment when it changes hands, or when Redis has been away. */
const LOOKS = 3;

/**
 * Calls `activate` for this version when the version that was activated last has stopped, as when an old pod restarted
 * during a deploy. The application's SQL views would otherwise stay on tables that nothing writes.
 */
export function activationWatch(env: ProjectionEnv): Loop {
  const { name, store, definition, records } = env;
  let vacant = 0;
  const pass = async () => {
    const looks = vacant + 1;
    vacant = 0;
    const catalog = await readCatalog(store);
    const { activated = definition.version } = catalog;
    const own = findGeneration(catalog, definition.version, 'active');
    if (!own?.ready || activated === own.version || (await hasWriter(records.leases, String(activated)))) return;
    if (looks < LOOKS) return void (vacant = looks);
    const take = (current: Catalog) => {
      const isStillOwn = findGeneration(current, own.version, 'active')?.number === own.number;
      if (isStillOwn && current.activated === activated) current.activated = own.version;
    };
    await updateCatalog(store, take, activation(definition, own.number));
  };
  const pollMs = (env.timing ?? DEFAULT_TIMING).registryPollMs;
  return new Loop(`Activating projection "${name}"`, () => pass().then(() => pollMs), env);
}
