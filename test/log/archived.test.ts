import { describe } from '@jest/globals';
import { startArchived } from '../archive/fixtures/archived.js';
import { connect } from '../support/app.js';
import { logContract } from './contract.js';
describe.each([
  ['all in the archive', { maxAge: 1 }, 0],
  ['across the boundary', { maxLength: 2 }, 4],
])('%s', (_, retention, left) => {
  logContract(async () => {
    const { env, bus, namespace, cool } = await startArchived({
      topics: { payments: { partitions: 2, archive: 'background', retention } },
    });
    const cooled = async (result) => (await cool(left), result);
    const redis = connect();
    return {
      log: env.log,
      publish: (events) => bus.publishAll(events).then(cooled),
      write: ({ name }, entries) =>
        Promise.all(entries.map((fields) => redis.xadd(`${namespace}:${name}`, '*', ...fields))).then(cooled),
    };
  });
});
