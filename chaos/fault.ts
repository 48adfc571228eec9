import type { seeded } from '../test/support/random.js';
import type { Member } from './member.js';

export interface FaultIn<World> {
  name: string;
  /** How often it is chosen. Those that take long to recover from are rare. */
  weight: number;
  strikes: 'a pod' | 'any process' | 'every pod' | 'Redis' | 'Postgres';
  graceful?: true;
  /** How many times it loses Redis's data. */
  losses?: number;
  /** Resolves once the cause has gone. Nothing is restarted but what it killed. */
  run(world: World, victim: Member<unknown>, random: ReturnType<typeof seeded>): Promise<void>;
}
