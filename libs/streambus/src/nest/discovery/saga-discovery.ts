import type { GroupPart } from '../../core/consuming/group-definition.js';
import { configError } from '../../core/errors.js';
import { sagaOf } from '../../core/sagas/definition.js';
import type { Injected } from '../../core/sagas/injection.js';
import { Saga, type SagaParts } from '../../core/sagas/saga.js';
import { SagaStates } from '../../core/sagas/state.js';
import type { Discovered, Discovery } from './discovery.js';

/** The groups that run the application's sagas. Fails with `INVALID_CONFIG`. */
export function discoverSagas(discovery: Discovery, parts: SagaParts): GroupPart[] {
  return discovery.all().flatMap((found) => {
    const definition = sagaOf(found.target);
    return definition ? [new Saga(definition, new SagaStates(found.target, injectedInto(found)), parts).group] : [];
  });
}

/** Each step gets a new instance, with what Nest has injected into the provider. */
function injectedInto({ target, wrapper, scoped }: Discovered): Injected {
  if (scoped)
    throw configError(
      'bad-wiring',
      `${target.name} is a saga, so neither it nor what it injects can be request-scoped or transient.`,
    );
  const args = Array.from(wrapper.getCtorMetadata() ?? [], (dependency): unknown => dependency?.instance);
  const properties = (wrapper.getPropertiesMetadata() ?? []).map(
    ({ key, wrapper: { instance } }): [PropertyKey, unknown] => [key, instance],
  );
  return { args, properties: Object.fromEntries(properties) };
}
