import { expect, it } from '@jest/globals';
import { admissionOf, type ConsumerState } from '../../libs/streambus/src/core/consuming/admission.js';

const NOW = 1_000;
const running: ConsumerState = {
  phase: 'running',
  delivery: 'at-least-once',
  paused: false,
  leaseEndsAt: NOW + 1,
  restsUntil: 0,
  deferring: false,
  flow: { heldUntil: 0, full: false },
  lateYields: false,
};

it.each<[string, Partial<ConsumerState>, fetchAt: number, start: boolean, keep: boolean]>([
  ['running', {}, 0, true, true],
  ['joining', { phase: 'joining' }, Infinity, true, true],
  ['paused', { paused: true }, Infinity, false, false],
  ['resting after a hand-back', { restsUntil: NOW + 50 }, NOW + 50, true, true],
  ['deferring', { deferring: true }, Infinity, true, true],
  ['past its lease', { leaseEndsAt: NOW }, 0, false, true],
  ['held by its flow', { flow: { heldUntil: NOW + 9, full: false } }, NOW + 9, false, false],
  ['at the pace that its breaker allows', { flow: { heldUntil: 0, full: true } }, 0, false, true],
  ['draining', { phase: 'draining' }, Infinity, false, false],
  ['aborting', { phase: 'aborting' }, Infinity, false, false],
  ['leaving', { phase: 'leaving' }, Infinity, false, false],
  ['gone', { phase: 'left' }, Infinity, false, false],
  ['at most once, and paused', { delivery: 'at-most-once', paused: true }, Infinity, true, false],
  ['at most once, and past its lease', { delivery: 'at-most-once', leaseEndsAt: NOW }, 0, true, true],
  ['at most once, and draining', { delivery: 'at-most-once', phase: 'draining' }, Infinity, true, false],
  ['at most once, and aborting', { delivery: 'at-most-once', phase: 'aborting' }, Infinity, false, false],
])('admits work to a consumer that is %s', (_, situation, fetchAt, start, keep) => {
  expect(admissionOf({ ...running, ...situation }, NOW)).toMatchObject({ fetchAt, start, startLate: start, keep });
});

it('lets new entries start while late ones yield', () => {
  expect(admissionOf({ ...running, lateYields: true }, NOW)).toMatchObject({ start: true, startLate: false });
});
