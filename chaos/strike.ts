import { seeded } from '../test/support/random.js';
import { type Fault, FAULTS } from './faults.js';
import type { World } from './world.js';

const BY_WEIGHT = FAULTS.flatMap((fault) => Array<Fault>(fault.weight).fill(fault));

/** Each kind of fault once, and then random ones, of which about half come in pairs. */
export function* planFaults(seed: number): Generator<Fault[]> {
  const random = seeded(`plan ${seed}`);
  for (const fault of FAULTS) yield [fault];
  for (;;) {
    const [first, second] = [random.pick(BY_WEIGHT), random.pick(BY_WEIGHT)];
    const compatible =
      !first.graceful && !second.graceful && second.strikes !== 'Redis' && second.strikes !== 'Postgres';
    yield compatible && random.chance(0.5) ? [first, second] : [first];
  }
}

/** Runs faults at the same time, each on another victim. Gives the milliseconds from their end to full recovery. */
export async function strike(world: World, faults: Fault[], random: ReturnType<typeof seeded>): Promise<number> {
  const struck = new Set<unknown>();
  const violent = faults.some(({ graceful }) => !graceful);
  if (violent) world.note({ what: 'violence' });
  await Promise.all(
    faults.map((fault) => {
      const candidates = fault.strikes === 'any process' ? [...world.pods, ...world.publishers] : world.pods;
      const victim = random.pick(candidates.filter((member) => !struck.has(member)));
      struck.add(victim);
      return fault.run(world, victim as Parameters<Fault['run']>[1], random);
    }),
  );
  const endedAt = performance.now();
  await world.recovered();
  if (violent) world.note({ what: 'calm' });
  return performance.now() - endedAt;
}
