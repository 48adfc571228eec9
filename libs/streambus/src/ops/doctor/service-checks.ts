import { sharingDoubt, sharings } from '../../core/catalog/collisions.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { CatalogStore } from '../../redis/catalog/catalog-store.js';
import type { Finding } from './finding.js';

/** Readers that two applications may be sharing by mistake. */
export async function checkSharing(env: BusEnv): Promise<Finding[]> {
  const contents = await new CatalogStore(env).read();
  const live = contents.builds.filter(({ processes }) => processes.length > 0);
  return live
    .flatMap((build, place) => sharings(build.service, build, { ...contents, builds: live.slice(place + 1) }))
    .map((sharing) => ({ check: 'services', level: 'warning', ...sharingDoubt(sharing) }));
}
