import { seeded } from '../test/support/random.js';
import type { Fault } from './faults.js';
import type { World } from './world.js';

/** Each round's faults strike together, and one round follows another without a recovery between them. */
export type Strike = Fault[][];

/** Each kind of fault once, and then random ones, of which about half come in pairs. A graceful one strikes alone. */
export function* planStrikes(seed: number, faults: Fault[], burst: number, pods: number): Generator<Strike> {
  const random = seeded(`plan ${seed}`);
  const byWeight = faults.flatMap((fault) => Array<Fault>(fault.weight).fill(fault));
  const violent = byWeight.filter(({ graceful }) => !graceful);
  function roundOf(first: Fault): Fault[] {
    const second = random.pick(violent);
    const hasVictim = second.strikes === 'any process' || (second.strikes === 'a pod' && pods > 1);
    return hasVictim && random.chance(0.5) ? [first, second] : [first];
  }
  for (const fault of faults) yield [[fault]];
  for (;;) {
    const first = random.pick(byWeight);
    const more = Array.from({ length: burst - 1 }, () => random.pick(violent));
    yield first.graceful ? [[first]] : [first, ...more].map(roundOf);
  }
}

/** Each kind of loss once, and then random ones, `burst` between two recoveries. */
export function* planLosses(seed: number, losses: Fault[], burst: number): Generator<Strike> {
  const random = seeded(`plan ${seed}`);
  const byWeight = losses.flatMap((fault) => Array<Fault>(fault.weight).fill(fault));
  for (const fault of losses) yield [[fault]];
  for (;;) yield Array.from({ length: burst }, () => [random.pick(byWeight)]);
}

/** Runs each round's faults on different victims. Gives the milliseconds from the last one's end to full recovery. */
export async function strike(world: World, rounds: Strike, random: ReturnType<typeof seeded>): Promise<number> {
  const violent = rounds.flat().some(({ graceful }) => !graceful);
  if (violent) world.note({ what: 'violence' });
  await world.losses?.backUp();
  for (const faults of rounds) {
    // A loss counts only if it strikes a bus that works.
    if (faults !== rounds[0] && faults.some(({ losses }) => losses)) await world.working();
    const struck = new Set<unknown>();
    await Promise.all(
      faults.map(async (fault) => {
        const candidates = fault.strikes === 'any process' ? [...world.pods, ...world.publishers] : world.pods;
        const victim = random.pick(candidates.filter((member) => !struck.has(member)));
        struck.add(victim);
        const from = Date.now();
        world.note({ what: 'fault', name: fault.name, at: from });
        await fault.run(world, victim as Parameters<Fault['run']>[1], random);
        if (fault.losses) world.note({ what: 'loss', from, to: Date.now(), times: fault.losses });
      }),
    );
  }
  const endedAt = performance.now();
  await world.recovered();
  if (violent) world.note({ what: 'calm' });
  return performance.now() - endedAt;
}
