import { expect, it } from '@jest/globals';
import { MAX_ID } from '../../libs/streambus/src/core/log/stream-id.js';
import { DEFAULT_TIMING } from '../../libs/streambus/src/core/time/timing.js';
import { Connections } from '../../libs/streambus/src/redis/connection/connections.js';
import { RangeReader } from '../../libs/streambus/src/redis/log/range-reader.js';
import { connect, newNamespace } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { redisUrl, startRedis } from '../support/redis.js';

const ALL = { after: '0-0', to: MAX_ID, count: 100 };

function open(source) {
  const connections = new Connections(source, DEFAULT_TIMING);
  onCleanup(() => connections.close());
  const beside = connections.open();
  return { beside, ranges: new RangeReader(connections, beside) };
}

it('follows the other connection to a new server, though the old one still answers', async () => {
  const servers = [{ url: redisUrl() }, await startRedis()];
  const key = `${newNamespace()}:stream`;
  for (const [n, { url }] of servers.entries()) await connect(url).xadd(key, '*', 'server', n);
  let current = 0;
  const { beside, ranges } = open(() => connect(servers[current].url));
  const serverRead = async () => (await ranges.read(key, ALL))[0].fields[1];
  await beside.call('PING');
  expect(await serverRead()).toBe('0');

  current = 1;
  beside.reset();
  await beside.call('PING');
  expect(await serverRead()).toBe('1');
});
