import { type DynamicModule, Module } from '@nestjs/common';
import { register, Registry } from 'prom-client';
import { z } from 'zod';
import { configError } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { Runtime } from '../nest/runtime.js';
import type { BusEnv } from '../redis/bus-env.js';
import { MetricsProbe } from './metrics-probe.js';
import { addStatusGauges } from './status-gauges.js';

/** The options of `StreamBusMetricsModule`. A bad one fails the boot with `INVALID_CONFIG`. */
export interface MetricsOptions {
  /** Where the metrics are registered. Use one registry per running bus. Default: prom-client's global `register`. */
  registry?: Pick<Registry, 'registerMetric' | 'getSingleMetric' | 'removeSingleMetric'>;
  /** Whether each scrape reads the whole namespace's lag, dead letters and so on from Redis. Default `true`. */
  gauges?: boolean;
  /** The upper bounds of the buckets of handler time, in seconds. Default: from 1 ms to 5 minutes. */
  buckets?: number[];
}

const optionsSchema = z.strictObject({
  registry: z
    .custom<Registry>((value) => typeof (value as Partial<Registry> | null)?.registerMetric === 'function', {
      error: 'expected a prom-client Registry',
    })
    .default(() => register),
  gauges: z.boolean().default(true),
  buckets: z
    .array(z.number().positive())
    .min(1)
    .refine((bounds) => bounds.every((bound, n) => bound > (bounds[n - 1] ?? 0)), { error: 'expected rising numbers' })
    .default([0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300]),
});

const registrations = new WeakMap<Registry, Registration>();

/** The bus's metrics in a registry, for as long as the application runs. */
class Registration {
  private readonly registry: Registry;
  private readonly own = new Registry();

  constructor(
    private readonly runtime: Runtime,
    options: MetricsOptions,
  ) {
    const { env, closed } = runtime;
    const { registry, gauges, buckets } = parseOptions(optionsSchema, options, 'StreamBusMetricsModule');
    const { own } = this;
    env.probes.push(new MetricsProbe(own, env.namespace, buckets));
    if (gauges) addStatusGauges(own, env);

    this.registry = registry;
    registrations.get(registry)?.giveWayTo(env);
    const taken = this.names.find((name) => registry.getSingleMetric(name));
    if (taken) {
      throw configError(
        'bad-wiring',
        `StreamBusMetricsModule: the registry already has "${taken}". Import the module once, and give each application in a process its own "registry".`,
      );
    }
    for (const name of this.names) registry.registerMetric(own.getSingleMetric(name)!);
    registrations.set(registry, this);
    closed.addEventListener('abort', () => this.remove());
  }

  private get names(): string[] {
    return this.own.getMetricsAsArray().map(({ name }) => name);
  }

  /** Nest calls no shutdown hook when a provider fails the boot, so the next application removes the old metrics. */
  giveWayTo(env: BusEnv): void {
    if (env !== this.runtime.env && !this.runtime.supervisor.booted) this.remove();
  }

  private remove(): void {
    const { own, registry } = this;
    for (const name of this.names)
      if (registry.getSingleMetric(name) === own.getSingleMetric(name)) registry.removeSingleMetric(name);
  }
}

/** Puts the bus's metrics in a prom-client registry, which the application serves. Import it once, beside `StreamBusModule`. */
@Module({})
export class StreamBusMetricsModule {
  /** The metrics are registered at boot and removed at shutdown. */
  static forRoot(options: MetricsOptions = {}): DynamicModule {
    const useFactory = (runtime: Runtime) => new Registration(runtime, options);
    return { module: StreamBusMetricsModule, providers: [{ provide: Registration, inject: [Runtime], useFactory }] };
  }
}
