import { startCluster } from '../../test/support/cluster.js';
import { ask } from '../../test/support/replication.js';
import { loadContender } from '../contenders/contender.js';
import { batchesOf } from '../workload.js';
import { Crew } from './crew.js';
import type { Trial } from './trial.js';

async function cpuUsOf(node: { url: string }): Promise<number> {
  const seconds = [...(await ask(node, 'info', 'cpu')).matchAll(/^used_cpu_(?:sys|user):(.+)/gm)];
  return seconds.reduce((sum, [, value]) => sum + Number(value) * 1e6, 0);
}

/** Works off a backlog on a Cluster of three primaries. */
export function consumeOnCluster(fullEvents: number, partitions: number): Trial {
  return async (stage) => {
    const events = stage.scaled(fullEvents);
    const { nodes, addresses } = await startCluster();
    const place = { url: '', namespace: 'bench', cluster: addresses, partitions };
    const producer = await (await loadContender('bus')).produce(place);
    try {
      for (const batch of batchesOf({ events })) await producer.addAll(batch);
      const how = { groups: ['billing'], options: {} };
      const crew = new Crew(await stage.startPods('bus', 1), { place, producer }, how, { events });
      const before = await Promise.all(nodes.map(cpuUsOf));
      await crew.start();
      await crew.finish();
      const spent = (await Promise.all(nodes.map(cpuUsOf))).map((after, n) => after - before[n]!);
      await crew.stopAndCheck();
      const total = spent.reduce((sum, us) => sum + us);
      return { events, redisCpuUs: total / events, busiestPercent: (100 * Math.max(...spent)) / total };
    } finally {
      await producer.close();
      await Promise.all(nodes.map((node) => node.stop()));
    }
  };
}
