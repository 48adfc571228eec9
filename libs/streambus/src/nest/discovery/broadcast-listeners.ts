import type { ListenerDefinition } from '../../core/broadcasting/broadcast-listener.js';
import { broadcastMark } from '../../core/broadcasting/on-broadcast.js';
import { definitionOf } from '../../core/events/event-type.js';
import type { Discovery } from './discovery.js';

/** The application's `@OnBroadcast` methods. Fails with `INVALID_CONFIG`. */
export function findBroadcastListeners(discovery: Discovery): ListenerDefinition[] {
  return discovery.all().flatMap((provider) =>
    broadcastMark.of(provider.target).map(({ method, value }) => {
      const name = `${provider.target.name}.${String(method)}`;
      return { name, event: definitionOf(value, `@OnBroadcast on ${name}`), invoke: provider.invoker(method) };
    }),
  );
}
