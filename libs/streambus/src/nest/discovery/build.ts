import type { ModuleRef } from '@nestjs/core';
import { loadedAggregates } from '../../core/event-store/aggregate.js';
import type { Class } from '../../core/marks.js';
import type { Build } from '../../ops/check/check.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { GroupHost } from '../providers/group-host.js';
import { Discovery } from './discovery.js';
import { discoverProjections } from '../projecting/projectors.js';
import { Runtime } from '../runtime.js';

/** What reads in an application, and its bus. Fails with `INVALID_CONFIG` as its boot would. */
export function buildOf(app: ModuleRef): { env: BusEnv; build: Build } {
  const get = <Instance extends object>(token: Class<Instance>) => app.get<Instance>(token, { strict: false });
  const build = {
    groups: get(GroupHost).definitions(),
    projections: discoverProjections(get(Discovery)),
    aggregates: loadedAggregates(),
  };
  return { env: get(Runtime).env, build };
}
