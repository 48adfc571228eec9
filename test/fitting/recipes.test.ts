import { expect, it } from '@jest/globals';
import { newNamespace } from '../support/app.js';
import { runChild } from '../support/child.js';
import { freshDatabase } from '../support/postgres.js';

// In a child process, since jest cannot have these CommonJS packages require Nest 12.
it("carries a request's tenant and ID through the outbox, a schedule, a saga and a batch, and to no other event", async () => {
  const tenants = ['a', 'b', undefined, 'a', 'b', 'a'];
  const setting = { namespace: newNamespace(), database: (await freshDatabase()).url, tenants };
  const { messages, stderr } = await runChild('test/fitting/fixtures/tenants.ts', { args: [JSON.stringify(setting)] });
  const seen = tenants.map((tenant) => `${tenant} ran as ${tenant} in the request of ${tenant}`).toSorted();
  expect({ messages, stderr }).toEqual({ messages: [{ seen }], stderr: '' });
});
