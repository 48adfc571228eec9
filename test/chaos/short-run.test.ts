import { expect, it } from '@jest/globals';
import { runChild } from '../support/child.js';

it('keeps every promise through each kind of fault, with the archive, a saga and erasures on', async () => {
  const args = '--seed 1 --events 1000 --faults 10 --rate 150 --archive --erasure --checkouts 300'.split(' ');
  const { code, stdout, stderr, messages } = await runChild('chaos/main.ts', { args });
  expect({ code, output: code === 0 ? '' : stdout + stderr }).toEqual({ code: 0, output: '' });
  expect(stdout).not.toMatch(/│ 0 +│/);
  expect(messages.at(-1).violations).toBe(0);
  expect(messages.at(-1).events).toBeGreaterThanOrEqual(1000);
  expect(messages.at(-1).erasures).toBeGreaterThan(0);
}, 600_000);
