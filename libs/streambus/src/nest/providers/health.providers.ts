import type { Provider } from '@nestjs/common';
import { BusHealth } from '../../ops/bus-health.js';
import { Runtime } from '../runtime.js';

export const healthProviders: Provider[] = [
  {
    provide: BusHealth,
    inject: [Runtime],
    useFactory: ({ supervisor, env }: Runtime) => new BusHealth(supervisor, env.redis),
  },
];
