import { runBy } from '../../core/catalog/build.js';
import { describeService, UNNAMED } from '../../core/catalog/contents.js';
import { configError, quote, StreamBusError } from '../../core/errors.js';
import { name as nameSchema, parseOptions } from '../../core/options.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { CatalogStore, field, type ReadContents } from '../../redis/catalog/catalog-store.js';

const STILL_RUNS = 'A killed process counts as running for 30 seconds.';

/** Hands over every reader with this name, since a group and a projection may share one. */
export async function handOver(env: BusEnv, name: string, to: string): Promise<{ from: string }> {
  parseOptions(nameSchema, to, 'The name of a service');
  const store = await alignedStore(env);
  const { builds, owners } = await store.read();
  const named = builds
    .flatMap(runBy)
    .filter((reader) => reader.name === name)
    .map(({ record }) => record);
  const records = [...new Set([...named, `group:${name}`, `projection:${name}`])].filter((record) =>
    owners.has(record),
  );
  if (records.length === 0)
    throw new StreamBusError('NOT_FOUND', `No service owns a group, saga or projection ${quote(name)}.`);
  const moving = records.filter((record) => owners.get(record) !== to);
  if (new Set(moving.map((record) => owners.get(record))).size > 1)
    throw configError(
      'in-use',
      `A group and a projection of two services are both named "${name}". Remove the one that is not needed.`,
    );
  const holder = builds.find(
    (build) => build.processes.length > 0 && runBy(build).some(({ record }) => moving.includes(record)),
  );
  if (holder) {
    throw configError(
      'in-use',
      `"${name}" is still run by ${describeService(holder.service)}. Deploy that service without it first; its events wait meanwhile. ${STILL_RUNS}`,
    );
  }
  const each = (value: (record: string) => string) =>
    Object.fromEntries(moving.map((record) => [field.owner(record), value(record)]));
  if (!(await store.change({ expected: each((record) => owners.get(record)!), set: each(() => to) })))
    return handOver(env, name, to);
  await alignedStore(env);
  return { from: owners.get(moving[0]!) ?? to };
}

export async function retireService(env: BusEnv, service: string | null): Promise<void> {
  const store = await alignedStore(env);
  await store.change({ set: { [field.retired(stoppedService(await store.read(), service))]: '1' } });
  await alignedStore(env);
}

export async function forgetService(env: BusEnv, given: string | null): Promise<void> {
  const store = await alignedStore(env);
  const contents = await store.read();
  const service = stoppedService(contents, given);
  const isOwn = (one: { service: string }) => one.service === service;
  const remove = [
    field.retired(service),
    ...contents.builds.filter(isOwn).map(({ digest }) => field.build(service, digest)),
    ...contents.published.filter(isOwn).map(({ shape }) => field.published(service, shape)),
    ...[...contents.owners].filter(([, owner]) => owner === service).map(([record]) => field.owner(record)),
  ];
  await store.change({ remove, gone: contents.stopped.filter(isOwn).map((process) => process.field) });
  await alignedStore(env);
}

export async function forgetPublished(env: BusEnv, service: string | null, type: string): Promise<void> {
  const store = await alignedStore(env);
  const own = (await store.read()).published.filter(
    (one) => one.service === (service ?? UNNAMED) && one.shape.names.includes(type),
  );
  if (own.length === 0)
    throw new StreamBusError('NOT_FOUND', `The catalog has no type ${quote(type)} from that service.`);
  await store.change({ remove: own.map((one) => field.published(one.service, one.shape)) });
  await alignedStore(env);
}

/** Clears the owner of a removed reader, so that any service may use its name. */
export async function disown(env: BusEnv, record: string): Promise<void> {
  const store = new CatalogStore(env);
  if (!(await store.ownerOf(record))) return;
  await store.change({ remove: [field.owner(record)] });
  await alignedStore(env);
}

/** Makes the catalogs in Redis and in the archive equal. Call it before and after each change. */
async function alignedStore(env: BusEnv): Promise<CatalogStore> {
  const store = new CatalogStore(env);
  if (env.archive.given) await store.align();
  return store;
}

function stoppedService({ builds }: ReadContents, given: string | null): string {
  const service = given ?? UNNAMED;
  const own = builds.filter((build) => build.service === service);
  if (own.length === 0) {
    const known = [...new Set(builds.map((build) => build.service).filter(Boolean))].toSorted().join(', ') || 'none';
    throw new StreamBusError(
      'NOT_FOUND',
      `The catalog has no service ${quote(String(given))}. Its services: ${known}.`,
    );
  }
  if (own.some(({ processes }) => processes.length > 0))
    throw configError('in-use', `A process of ${describeService(service)} still runs. Stop it first. ${STILL_RUNS}`);
  return service;
}
