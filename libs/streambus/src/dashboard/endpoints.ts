import { z } from 'zod';
import { parseOptions } from '../core/options.js';
import type { BusAdmin } from '../ops/bus-admin.js';
import { hasCode } from '../core/errors.js';
import { assertInstance, releaseShown, skipShown, stopShown, submitShown } from '../ops/dashboard/as-shown.js';
import { checkRange, findEvent, listSkipped, searchSchedules } from '../ops/dashboard/lookups.js';
import { planSkip, previewRepair } from '../ops/dashboard/plans.js';
import { readSamples } from '../ops/dashboard/sampler.js';
import { searchTopic } from '../ops/dashboard/search.js';
import { DeadLetters, filterSchema as filter } from '../ops/groups/dead-letters.js';
import { listDropped, listRecent, listRetries, type PendingEntry } from '../ops/groups/listings.js';
import { RecordedGroup } from '../ops/groups/recorded-group.js';

/** One call that the page can make. Reads are GETs, which change nothing. */
export interface Endpoint<Input = unknown, Output = unknown> {
  /** `'shared'`: a read that all pages poll, made once for all of them. `'preview'`: a dry run that a pod executes. */
  kind: 'read' | 'shared' | 'preview' | 'change';
  run(admin: BusAdmin, input: Input): Promise<Output>;
}

function endpointsOf(kind: Endpoint['kind']) {
  return <Shape extends z.ZodRawShape, Output>(
    shape: Shape,
    run: (admin: BusAdmin, input: z.output<z.ZodObject<Shape>>) => Promise<Output>,
  ): Endpoint<z.input<z.ZodObject<Shape>>, Output> => {
    const schema = z.strictObject(shape);
    return { kind, run: (admin, input) => run(admin, parseOptions(schema, input, 'The request')) };
  };
}

const [read, shared] = [endpointsOf('read'), endpointsOf('shared')];
const [preview, change] = [endpointsOf('preview'), endpointsOf('change')];

const text = z.string();
const count = z.number().optional();
const page = { after: text.optional(), limit: count };
const letters = z.union([z.array(text), filter]);
const release = { group: text, letters, shown: z.object({ count: z.int(), diedBy: z.number() }).optional() };
const rows = { from: z.int().min(0).max(100_000).default(0), limit: z.int().min(1).max(250).default(100) };
const instance = { saga: text, id: text, steps: z.int(), lastStepAt: text.optional() };
const job = z.discriminatedUnion('kind', [
  z.strictObject({
    kind: z.literal('replay'),
    from: text.optional(),
    to: text.optional(),
    rate: count,
    dryRun: z.boolean().optional(),
  }),
  z.strictObject({ kind: z.literal('rebuild'), from: text.optional(), rate: count }),
  z.strictObject({ kind: z.literal('rollback') }),
  z.strictObject({ kind: z.literal('repair'), key: text }),
]);

export const endpoints = {
  status: shared({}, (admin) => admin.status()),
  catalog: read({}, (admin) => admin.catalog()),
  doctor: shared({}, (admin) => admin.doctor()),
  trace: read({ topic: text, key: text, upTo: count, limit: count }, (admin, { topic, key, ...query }) =>
    admin.trace(topic, key, query),
  ),
  search: read(
    { topic: text, text, before: z.array(text.regex(/^\d+-\d+$/).nullable()).optional() },
    ({ env }, input) => searchTopic(env, input.topic, input.text, input.before),
  ),
  audit: read(
    { ...z.object({ user: text, action: text, target: text, text, cursor: text }).partial().shape, limit: count },
    (admin, query) => admin.auditLog(query),
  ),
  event: read({ ref: text }, ({ env }, { ref }) => findEvent(env, ref)),
  samples: read({ group: text.optional() }, ({ env }, { group }) => readSamples(env, group)),
  deadLetters: read({ group: text, filter, ...page }, async (admin, { group, filter: chosen, ...query }) => {
    const found = await admin.deadLetters(group, { ...chosen, ...query });
    return found.map(({ fields: _fields, stack: _stack, ...summary }) => summary);
  }),
  deadLetter: read({ group: text, ref: text }, (admin, { group, ref }) => admin.deadLetter(group, ref)),
  survey: read({ group: text, filter }, async ({ env }, input) =>
    new DeadLetters(env, await RecordedGroup.find(env, input.group)).survey(input.filter),
  ),
  errors: read({ group: text }, (admin, { group }) => admin.countDeadLetters(group)),
  retries: read({ group: text, error: text.optional(), ...rows }, async ({ env }, { group, limit, ...rest }) =>
    listRetries(env, await RecordedGroup.find(env, group), { limit }, rest),
  ),
  pending: read({ group: text, ...page }, async (admin, { group, ...query }) => {
    const named = async (entry: PendingEntry) => {
      const { type, key, businessId } = await findEvent(admin.env, entry.ref);
      return { ...entry, type, key, businessId };
    };
    return Promise.all((await admin.pending(group, query)).map(named));
  }),
  dropped: read({ group: text, ...rows }, async ({ env }, { group, ...some }) =>
    listDropped(env, await RecordedGroup.find(env, group), some),
  ),
  recent: read({ group: text, ...rows }, async ({ env }, { group, from, limit }) =>
    listRecent(env, await RecordedGroup.find(env, group), { limit }, from),
  ),
  scheduled: read(
    { state: z.enum(['waiting', 'refused']), search: text.optional(), cursor: text.optional(), limit: count },
    (admin, { search, ...query }) => (search ? searchSchedules(admin, search, query) : admin.scheduled(query)),
  ),
  sagaInstances: read(
    { saga: text, only: z.enum(['stuck', 'overdue', 'waiting']).optional(), cursor: text.optional(), limit: count },
    (admin, { saga, only, ...query }) => admin.sagaInstances(saga, { ...query, ...(only && { [only]: true }) }),
  ),
  sagaInstance: read({ saga: text, id: text }, (admin, { saga, id }) => admin.sagaInstance(saga, id)),
  hasInstance: read({ saga: text, id: text }, (admin, { saga, id }) =>
    admin
      .sagaInstance(saga, id)
      .then(Boolean, (error: unknown) => !hasCode(error, 'NOT_FOUND') && Promise.reject(error)),
  ),
  skipped: read({ name: text, ...rows }, (admin, { name, ...some }) => listSkipped(admin, name, some)),
  skipPlan: read({ name: text, ref: text }, ({ env }, { name, ref }) => planSkip(env, name, ref)),
  range: read({ name: text, from: text.optional(), to: text.optional() }, (admin, { name, ...bounds }) =>
    checkRange(admin.projections, name, bounds),
  ),
  repairPlan: preview({ name: text, key: text }, (admin, { name, key }) => previewRepair(admin, name, key)),

  redrive: change(release, ({ env }, input) => releaseShown(env, 'redrive', input)),
  skip: change(release, ({ env }, input) => releaseShown(env, 'skip', input)),
  pause: change({ group: text }, (admin, { group }) => admin.pause(group)),
  resume: change({ group: text }, (admin, { group }) => admin.resume(group)),
  closeBreaker: change({ group: text }, (admin, { group }) => admin.closeBreaker(group)),
  cancel: change({ group: text, ref: text }, (admin, { group, ref }) => admin.cancel(group, ref)),
  cancelSchedule: change({ id: text }, (admin, { id }) => admin.cancelSchedule(id)),
  stopRepeating: change({ name: text, shown: z.record(text, z.unknown()).optional() }, stopShown),
  startJob: change(
    { name: text, job, shown: z.strictObject({ generation: count, previous: count }).optional() },
    (admin, input) => submitShown(admin.projections, input),
  ),
  cancelJob: change({ name: text, id: text }, (admin, { name, id }) => admin.projections.cancel(name, id)),
  skipStalled: change({ name: text, ref: text, shown: count }, skipShown),
  endInstance: change(instance, async (admin, shown) => {
    await assertInstance(admin, shown);
    return admin.endSagaInstance(shown.saga, shown.id);
  }),
  moveDeadline: change({ ...instance, deadline: text, at: text }, async (admin, { deadline, at, ...shown }) => {
    await assertInstance(admin, shown);
    return admin.moveSagaDeadline(shown.saga, shown.id, deadline, { at });
  }),
};
