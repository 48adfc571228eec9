import type { Provider } from '@nestjs/common';
import { LogObservers } from '../../core/observing/log-observers.js';
import { BusAdmin } from '../../ops/bus-admin.js';
import { BusHealth } from '../../ops/bus-health.js';
import { WiringCheck } from '../discovery/wiring-check.js';
import { Projections } from '../projecting/projections.js';
import { Projectors } from '../projecting/projectors.js';
import { Runtime } from '../runtime.js';
import { BackgroundHost } from './background-host.js';
import { eventStoreProviders } from './event-store.providers.js';
import { GroupHost } from './group-host.js';
import { publishingProviders } from './publishing.providers.js';

/** The providers of each capability. All are exported, and all may inject `Runtime` and `Discovery`. */
export const featureProviders: Provider[] = [
  WiringCheck,
  {
    provide: BusHealth,
    inject: [Runtime],
    useFactory: ({ supervisor, env }: Runtime) => new BusHealth(supervisor, env.redis),
  },
  ...publishingProviders,
  GroupHost,
  Projectors,
  Projections,
  ...eventStoreProviders,
  BackgroundHost,
  { provide: LogObservers, inject: [Runtime], useFactory: ({ env, sink }: Runtime) => new LogObservers(env, sink) },
  { provide: BusAdmin, inject: [Runtime], useFactory: ({ env }: Runtime) => new BusAdmin(env) },
];
