import { beforeAll } from '@jest/globals';
import { startCluster, type TestCluster } from '../support/cluster.js';
import { logContract } from './contract.js';
import { openRedisLog } from './fixtures/redis-log.js';

let cluster: TestCluster;

beforeAll(async () => {
  cluster = await startCluster();
});

logContract(() => openRedisLog(cluster.connect(), { redis: cluster.redis }));
