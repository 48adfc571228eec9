import { z } from 'zod';
import { parseOptions } from '../core/options.js';
import type { BusAdmin } from '../ops/bus-admin.js';
import { DeadLetters } from '../ops/groups/dead-letters.js';
import { listDropped, type PendingEntry } from '../ops/groups/listings.js';
import { RecordedGroup } from '../ops/groups/recorded-group.js';
import { readSamples } from '../ops/dashboard/sampler.js';
import { releaseShown, submitShown } from '../ops/dashboard/as-shown.js';
import { checkRange, findEvent, listSkipped, searchSchedules, traceText } from '../ops/dashboard/lookups.js';

/** One call that the page can make. A GET changes nothing. */
export interface Endpoint<Input = unknown, Output = unknown> {
  method: 'GET' | 'POST';
  run(admin: BusAdmin, input: Input): Promise<Output>;
}

function endpointsOf(method: Endpoint['method']) {
  return <Shape extends z.ZodRawShape, Output>(
    shape: Shape,
    run: (admin: BusAdmin, input: z.output<z.ZodObject<Shape>>) => Promise<Output>,
  ): Endpoint<z.input<z.ZodObject<Shape>>, Output> => {
    const schema = z.strictObject(shape);
    return { method, run: (admin, input) => run(admin, parseOptions(schema, input, 'The request')) };
  };
}

const [read, change] = [endpointsOf('GET'), endpointsOf('POST')];

const text = z.string();
const count = z.number().optional();
const page = { after: text.optional(), limit: count };
const filter = z.strictObject({ type: text, key: text, error: text, holding: z.boolean() }).partial();
const letters = z.union([z.array(text), filter]);
const release = { group: text, letters, shown: z.strictObject({ count: z.int(), diedBy: z.number() }).optional() };
const few = z.int().min(1).max(250);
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
  status: read({}, (admin) => admin.status()),
  catalog: read({}, (admin) => admin.catalog()),
  doctor: read({}, (admin) => admin.doctor()),
  trace: read({ topic: text, key: text, upTo: count, limit: count }, (admin, { topic, key, ...query }) =>
    traceText(admin, topic, key, query),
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
  retries: read({ group: text, limit: count }, (admin, { group, ...query }) => admin.retries(group, query)),
  pending: read({ group: text, ...page }, async (admin, { group, ...query }) => {
    const named = async (entry: PendingEntry) => {
      const { type, key, businessId } = await findEvent(admin.env, entry.ref);
      return { ...entry, type, key, businessId };
    };
    return Promise.all((await admin.pending(group, query)).map(named));
  }),
  dropped: read({ group: text, limit: few }, async ({ env }, { group, limit }) =>
    listDropped(env, await RecordedGroup.find(env, group), limit),
  ),
  recent: read({ group: text, limit: count }, (admin, { group, ...query }) => admin.recent(group, query)),
  scheduled: read(
    { state: z.enum(['waiting', 'refused']), search: text.optional(), cursor: text.optional(), limit: count },
    (admin, { search, ...query }) => (search ? searchSchedules(admin, search, query) : admin.scheduled(query)),
  ),
  sagaInstances: read({ saga: text, limit: count }, (admin, { saga, ...query }) => admin.sagaInstances(saga, query)),
  sagaInstance: read({ saga: text, id: text }, (admin, { saga, id }) => admin.sagaInstance(saga, id)),
  skipped: read({ name: text, limit: few }, ({ env }, { name, limit }) => listSkipped(env, name, limit)),
  range: read({ name: text, from: text.optional(), to: text.optional() }, (admin, { name, ...bounds }) =>
    checkRange(admin.projections, name, bounds),
  ),
  repairPlan: read({ name: text, key: text }, (admin, { name, key }) =>
    admin.projections.repair(name, key, { dryRun: true }),
  ),

  redrive: change(release, ({ env }, input) => releaseShown(env, 'redrive', input)),
  skip: change(release, ({ env }, input) => releaseShown(env, 'skip', input)),
  pause: change({ group: text }, (admin, { group }) => admin.pause(group)),
  resume: change({ group: text }, (admin, { group }) => admin.resume(group)),
  closeBreaker: change({ group: text }, (admin, { group }) => admin.closeBreaker(group)),
  cancel: change({ group: text, ref: text }, (admin, { group, ref }) => admin.cancel(group, ref)),
  cancelSchedule: change({ id: text }, (admin, { id }) => admin.cancelSchedule(id)),
  stopRepeating: change({ name: text }, (admin, { name }) => admin.stopRepeating(name)),
  startJob: change({ name: text, job, shown: z.strictObject({ generation: count }).optional() }, (admin, input) =>
    submitShown(admin.projections, input),
  ),
  cancelJob: change({ name: text, id: text }, (admin, { name, id }) => admin.projections.cancel(name, id)),
  skipStalled: change({ name: text, ref: text }, (admin, { name, ref }) => admin.projections.skip(name, ref)),
};
