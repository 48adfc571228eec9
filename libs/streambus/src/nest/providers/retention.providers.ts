import { Inject, Injectable, type OnModuleInit, type Provider } from '@nestjs/common';
import { Sampler } from '../../ops/dashboard/sampler.js';
import { Sweeper } from '../../redis/retention/sweeper.js';
import { Trimmer } from '../../redis/retention/trimmer.js';
import { Runtime } from '../runtime.js';

/** Runs in every process, whatever it consumes: the processes that fill a topic are the ones that keep it small. */
@Injectable()
class RetentionHost implements OnModuleInit {
  constructor(@Inject(Runtime) private readonly runtime: Runtime) {}

  onModuleInit(): void {
    const { env, supervisor } = this.runtime;
    supervisor.add(new Trimmer(env));
    supervisor.add(new Sweeper(env));
    supervisor.add(new Sampler(env));
  }
}

export const retentionProviders: Provider[] = [RetentionHost];
