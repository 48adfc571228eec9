import { setTimeout as last } from 'node:timers/promises';
import { until } from '../test/support/until.js';
import type { FaultIn } from './fault.js';
import type { World } from './world.js';

export type Fault = FaultIn<World>;

const brokenLinks = (how: 'cut' | 'swallow'): Fault['run'] => {
  return async (_, { links }, random) => {
    for (const link of links) link[how]();
    await last(random.below(1_500));
    for (const link of links) link.restore();
  };
};

const ROLLING_STOP: Fault = {
  name: 'Rolling SIGTERM',
  weight: 10,
  strikes: 'every pod',
  graceful: true,
  async run({ pods, note }) {
    for (const pod of pods) {
      note({ what: 'stopping', pid: pod.child.pid });
      pod.child.signal('SIGTERM');
      await pod.child.exited;
      pod.start();
      if (pod !== pods.at(-1)) await pod.child.waitFor(`${pod.name} is back`, Boolean, { timeoutMs: 90_000 });
    }
  },
};

/** Those of any topology. Redis's own are in servers.ts. */
export const FAULTS: Fault[] = [
  {
    name: 'SIGKILL',
    weight: 30,
    strikes: 'any process',
    async run(_, victim) {
      await victim.child.kill();
      victim.start();
    },
  },
  {
    name: 'SIGSTOP, mostly past the lease',
    weight: 18,
    strikes: 'a pod',
    async run(_, { child }, random) {
      child.signal('SIGSTOP');
      await last(1_500 + random.below(2_000));
      child.signal('SIGCONT');
    },
  },
  ROLLING_STOP,
  { name: 'Link cut', weight: 30, strikes: 'any process', run: brokenLinks('cut') },
  {
    name: "A script's reply lost",
    weight: 50,
    strikes: 'any process',
    async run(_, { links }) {
      // Again each second, since another fault may end the connection before the reply comes.
      const lose = () => Promise.race(links.map((link) => link.dropNextReply('evalsha'))).then(() => true);
      await until('a reply is lost', () => Promise.race([lose(), last(1_000, false)]), { timeoutMs: 90_000 });
      for (const link of links) link.restore();
    },
  },
  { name: 'Link half-open', weight: 5, strikes: 'any process', run: brokenLinks('swallow') },
  {
    name: 'Postgres crashed',
    weight: 6,
    strikes: 'Postgres',
    run: ({ postgres }, _, random) => postgres.crash(() => last(random.below(3_000))),
  },
  {
    name: "Postgres's connections ended",
    weight: 6,
    strikes: 'Postgres',
    async run({ pool }) {
      await pool.query(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()",
      );
    },
  },
];
