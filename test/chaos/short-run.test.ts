import { expect, it } from '@jest/globals';
import { FAULTS } from '../../chaos/faults.js';
import { runChild } from '../support/child.js';

it('keeps every promise through each kind of fault, with the archive and a saga on', async () => {
  const args = [
    '--seed',
    '1',
    '--events',
    '1000',
    '--faults',
    String(FAULTS.length),
    '--rate',
    '150',
    '--archive',
    '--checkouts',
    '300',
  ];
  const { code, stdout, stderr, messages } = await runChild('chaos/main.ts', { args });
  expect({ code, output: code === 0 ? '' : stdout + stderr }).toEqual({ code: 0, output: '' });
  expect(messages.at(-1)).toMatchObject({ faults: FAULTS.length, violations: 0 });
  expect(messages.at(-1).events).toBeGreaterThanOrEqual(1000);
}, 600_000);
