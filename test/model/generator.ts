import fc from 'fast-check';
import { EVERY_WALLET, ORDERS, PEOPLE, WALLETS } from './facts.js';
import { applies, FAULTS, type Features, type Scenario, type Step } from './scenario.js';

// Shrinking goes towards the first choice, so that is the plainest.
const oneOf = fc.constantFrom;
const often = oneOf(false, true, true);
const seldom = oneOf(false, false, false, false, true);
const below = (limit: number) => fc.nat(limit - 1);
const record = (shape: object) => fc.record(shape as never, { noNullPrototype: true }) as fc.Arbitrary<any>;

const features: fc.Arbitrary<Features> = record({
  archive: oneOf('never', 'always', 'always', 'later'),
  trims: fc.boolean(),
  partitions: oneOf(false, false, true),
  outbox: often,
  schedules: often,
  sagas: oneOf('none', 'restart', 'ignore'),
  transact: often,
  erasure: oneOf('none', 'redis', 'postgres'),
  renames: often,
  indexes: fc.boolean(),
  limits: oneOf('none', 'group', 'key', 'tenant', 'breaker'),
  import: often,
  batches: oneOf(false, false, true),
  onDead: oneOf('hold', 'hold', 'continue'),
  ledger: oneOf('redis', 'postgres'),
  views: oneOf('redis', 'redis', 'postgres', 'postgres', 'memory'),
  snapshots: oneOf('none', 'own', 'shared'),
  pods: oneOf(1, 2),
});

const payment = below(21);
const payments = fc.array(payment, { minLength: 1, maxLength: 4 });
const name = oneOf('rent', 'tax');
const order = oneOf(...ORDERS);
const wallet = oneOf(...WALLETS);
const fault = fc.oneof(
  { withCrossShrink: true },
  { weight: 9, arbitrary: fc.constant(undefined) },
  { weight: 1, arbitrary: fc.tuple(oneOf(...FAULTS), below(20)) },
);

/** How often each step comes, and what it is given. */
const STEPS: [Step['do'], number, object?][] = [
  ['publish', 16, { payments, twice: seldom }],
  ['publish changed', 2, { payment }],
  ['append', 4, { payments, stale: seldom }],
  ['withdraw', 5, { command: below(6), changed: seldom, twice: seldom }],
  ['transfer', 7, { command: below(6), changed: seldom, twice: seldom }],
  ['outbox', 6, { payments, commit: often }],
  ['schedule soon', 4, { payment }],
  ['schedule later', 4, { payment, name }],
  ['cancel', 2, { name }],
  ['an hour passes', 2],
  ['order', 8, { order, patience: oneOf('short', 'short', 'long') }],
  ['ship', 6, { order }],
  ['end instance', 1, { order }],
  ['read', 6, { wallet: oneOf(...EVERY_WALLET) }],
  ['look', 1],
  ['pause', 4, { group: oneOf('billing', 'checkout') }],
  ['redrive', 2],
  ['skip', 2],
  ['stall and skip', 2, { wallet }],
  ['replay', 2],
  ['rebuild', 2],
  ['rollback', 1],
  ['repair', 2, { wallet }],
  ['erase', 3, { person: oneOf(...PEOPLE) }],
  ['import', 5, { file: below(4), lines: fc.integer({ min: 1, max: 4 }) }],
  ['back up', 3],
  ['deploy', 8, { change: oneOf('nothing', 'names', 'names', 'view', 'archive', 'archive'), rolling: fc.boolean() }],
];

const step: fc.Arbitrary<Step> = fc.oneof(
  ...STEPS.map(([kind, weight, given]) => ({ weight, arbitrary: record({ do: fc.constant(kind), ...given, fault }) })),
);

export const scenarios: fc.Arbitrary<Scenario> = record({
  features,
  steps: fc.array(step, { maxLength: 60, size: 'max' }),
});

/** Without the steps that its features rule out. */
export const pruned = ({ features: on, steps }: Scenario): Scenario => ({
  features: on,
  steps: steps.filter((each) => applies(each, on)),
});
