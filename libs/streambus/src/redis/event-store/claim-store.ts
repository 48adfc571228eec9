import type { ClaimStore } from '../../core/event-store/ports.js';
import { namespaceKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

export function claimStoreOf({ redis, namespace }: RedisEnv): ClaimStore {
  return {
    async exchange(topic, own) {
      const args = own ? [own.name, Math.ceil(own.forMs), JSON.stringify(own.keys)] : [];
      const key = namespaceKey(namespace, `claims:${topic}`);
      const claims = await redis.script<[string, string][]>('event-store/claims', [key], args);
      return claims.map(([name, keys]) => ({ name, keys: JSON.parse(keys) as string[] }));
    },
  };
}
