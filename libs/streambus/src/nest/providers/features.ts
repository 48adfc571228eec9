import type { Provider } from '@nestjs/common';
import { BusAdmin } from '../../ops/bus-admin.js';
import { eventStoreProviders } from './event-store.providers.js';
import { consumingProviders } from './consuming.providers.js';
import { projectingProviders } from './projecting.providers.js';
import { healthProviders } from './health.providers.js';
import { messagingProviders } from './messaging.providers.js';
import { publishingProviders } from './publishing.providers.js';
import { retentionProviders } from './retention.providers.js';
import { Runtime } from '../runtime.js';
import { WiringCheck } from '../discovery/wiring-check.js';

/** The providers of each capability. All are exported, and all may inject `Runtime` and `Discovery`. */
export const featureProviders: Provider[] = [
  WiringCheck,
  ...healthProviders,
  ...publishingProviders,
  ...consumingProviders,
  ...projectingProviders,
  ...eventStoreProviders,
  ...retentionProviders,
  ...messagingProviders,
  { provide: BusAdmin, useFactory: ({ env }: Runtime) => new BusAdmin(env), inject: [Runtime] },
];
