import { expect, it } from '@jest/globals';
import { runChild } from '../support/child.js';

it('keeps every promise through each kind of fault, with the archive, a saga and erasures on', async () => {
  const args = '--seed 1 --events 1000 --faults 11 --rate 80 --transfers 10 --archive --erasure --checkouts 100'.split(
    ' ',
  );
  const { code, stdout, stderr, messages } = await runChild('chaos/main.ts', { args });
  expect({ code, output: code === 0 ? '' : stdout + stderr }).toEqual({ code: 0, output: '' });
  expect(stdout).not.toMatch(/│ 0 +│/);
  expect(messages.at(-1).violations).toBe(0);
  expect(messages.at(-1).events).toBeGreaterThanOrEqual(1000);
  expect(messages.at(-1).erasures).toBeGreaterThan(0);
  const { transfers, balances } = messages.at(-1);
  expect([transfers.stored, transfers.refused, transfers.repeated, ...Object.values(balances)]).not.toContain(0);
}, 600_000);

it('keeps every promise through each kind of loss of one server, with no operator', async () => {
  const args =
    '--seed 1 --topology single --only-losses --losses 6 --faults 0 --events 1 --rate 50 --pods 2 --erasure --checkouts 1';
  const { code, stdout, stderr, messages } = await runChild('chaos/main.ts', { args: args.split(' ') });
  expect({ code, output: code === 0 ? '' : stdout + stderr }).toEqual({ code: 0, output: '' });
  const { violations, losses, byKind, errands, pushed, checkouts, transfers } = messages.at(-1);
  expect({ violations, losses }).toEqual({ violations: 0, losses: 6 });
  expect([...Object.values(byKind), ...Object.values(errands), ...Object.values(pushed)]).not.toContain(0);
  expect(checkouts.shipped + checkouts.refunded).toBeGreaterThan(0);
  expect([transfers.stored, transfers.refused, transfers.repeated]).not.toContain(0);
}, 600_000);
