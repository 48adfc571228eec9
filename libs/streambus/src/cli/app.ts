import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { DynamicModule, INestApplicationContext, Provider, Type } from '@nestjs/common';
import { ModuleRef, NestFactory } from '@nestjs/core';
import { destination, pino } from 'pino';
import { configError, type StreamBusError } from '../core/errors.js';
import { describeFailure } from '../core/reporting/failure.js';
import { checkWiring } from '../nest/discovery/wiring.js';
import { type Settings, SETTINGS_OVERRIDE } from '../nest/module-options.js';
import { Runtime } from '../nest/runtime.js';
import { loadedAggregates } from '../core/event-store/aggregate.js';
import type { Class } from '../core/marks.js';
import type { Build } from '../core/catalog/build.js';
import { GroupHost } from '../nest/providers/group-host.js';
import { Discovery } from '../nest/discovery/discovery.js';
import { discoverProjections } from '../nest/projecting/projectors.js';

class CliModule {}

/** Boots the root module that a file exports, without a server. Fails with `INVALID_CONFIG`. */
export async function bootApp(
  file: string,
  settings: Partial<Settings>,
  providers: Provider[] = [],
): Promise<INestApplicationContext> {
  const override = { ...settings, logger: pino({ level: 'warn' }, destination({ dest: 2, sync: true })) };
  const checkBus = (runtime?: Runtime) => {
    if (runtime) return true;
    throw unusable(
      file,
      'does not import StreamBusModule from this copy of the package. Run "npx streambus" in its project',
    );
  };
  const root: DynamicModule = {
    module: CliModule,
    global: true,
    imports: [await loadModule(file)],
    providers: [
      ...providers,
      { provide: SETTINGS_OVERRIDE, useFactory: () => override },
      { provide: checkBus, useFactory: checkBus, inject: [{ token: Runtime, optional: true }] },
    ],
    exports: [SETTINGS_OVERRIDE],
  };
  return NestFactory.createApplicationContext(root, { logger: false, abortOnError: false });
}

/** Gives `inspect` the application's providers, and ends its boot there: the bus never starts, and no bootstrap hook runs. */
export async function inspectApp<Result>(
  file: string,
  settings: Partial<Settings>,
  inspect: (app: ModuleRef) => Promise<Result>,
): Promise<Result> {
  const done = new Error('The inspection has ended');
  let result!: Result;
  const useFactory = (app: ModuleRef) => ({
    async onModuleInit() {
      result = await inspect(app).finally(() => app.get(Runtime, { strict: false }).close());
      throw done;
    },
  });
  await bootApp(file, { ...settings, inspects: true }, [
    { provide: useFactory, useFactory, inject: [ModuleRef] },
  ]).catch((error: unknown) => error === done || Promise.reject(error));
  return result;
}

async function loadModule(file: string): Promise<Type> {
  let exported: Record<string, unknown>;
  try {
    exported = (await import(pathToFileURL(resolve(file)).href)) as typeof exported;
  } catch (error) {
    const reason = describeFailure(error).message.replace(/ imported from .*app\.js$/, '');
    throw unusable(file, `cannot be loaded (${reason}). Give a compiled file, such as dist/app.module.js`);
  }
  // The default export of a CommonJS file is its `exports`.
  const named = { ...exported, ...(typeof exported.default === 'object' && exported.default) };
  const modules = [...new Set(Object.values(named))].filter(isModule);
  const root = modules.length === 1 ? modules[0] : [named.default, named.AppModule].find(isModule);
  if (root) return root;
  throw unusable(
    file,
    `exports ${modules.length} Nest modules. Export the root module alone, as default or as AppModule`,
  );
}

function isModule(value: unknown): value is Type {
  return typeof value === 'function' && Reflect.hasMetadata('imports', value);
}

function unusable(file: string, reason: string): StreamBusError {
  return configError('bad-option', `--app ${file} ${reason}.`);
}

/** An application's readers and its runtime. Fails with `INVALID_CONFIG` as its boot would. */
export function buildOf(app: ModuleRef): { runtime: Runtime; build: Build } {
  const get = <Instance extends object>(token: Class<Instance>) => app.get<Instance>(token, { strict: false });
  checkWiring(
    get(Discovery)
      .all()
      .map(({ target }) => target),
  );
  const build = {
    groups: get(GroupHost).definitions(),
    projections: discoverProjections(get(Discovery)),
    aggregates: loadedAggregates(),
  };
  return { runtime: get(Runtime), build };
}
