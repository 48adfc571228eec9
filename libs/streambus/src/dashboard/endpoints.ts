import { z } from 'zod';
import { parseOptions } from '../core/options.js';
import type { BusAdmin } from '../ops/bus-admin.js';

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
const job = z.discriminatedUnion('kind', [
  z.strictObject({
    kind: z.literal('replay'),
    from: text.optional(),
    to: text.optional(),
    rate: count,
    dryRun: z.boolean().optional(),
  }),
  z.strictObject({ kind: z.literal('rebuild'), rate: count }),
  z.strictObject({ kind: z.literal('rollback') }),
]);

export const endpoints = {
  status: read({}, (admin) => admin.status()),
  doctor: read({}, (admin) => admin.doctor()),
  trace: read({ topic: text, key: text, upTo: count, limit: count }, (admin, { topic, key, ...query }) =>
    admin.trace(topic, key, query),
  ),
  deadLetters: read({ group: text, filter, ...page }, async (admin, { group, filter: chosen, ...query }) => {
    const found = await admin.deadLetters(group, { ...chosen, ...query });
    return found.map(({ fields: _fields, stack: _stack, ...summary }) => summary);
  }),
  deadLetter: read({ group: text, ref: text }, (admin, { group, ref }) => admin.deadLetter(group, ref)),
  pending: read({ group: text, ...page }, (admin, { group, ...query }) => admin.pending(group, query)),
  recent: read({ group: text, limit: count }, (admin, { group, ...query }) => admin.recent(group, query)),
  scheduled: read({ state: z.enum(['waiting', 'refused']), cursor: text.optional(), limit: count }, (admin, query) =>
    admin.scheduled(query),
  ),

  redrive: change({ group: text, letters }, (admin, input) => admin.redrive(input.group, input.letters)),
  skip: change({ group: text, letters }, (admin, input) => admin.skip(input.group, input.letters)),
  pause: change({ group: text }, (admin, { group }) => admin.pause(group)),
  resume: change({ group: text }, (admin, { group }) => admin.resume(group)),
  closeBreaker: change({ group: text }, (admin, { group }) => admin.closeBreaker(group)),
  cancel: change({ group: text, ref: text }, (admin, { group, ref }) => admin.cancel(group, ref)),
  cancelSchedule: change({ id: text }, (admin, { id }) => admin.cancelSchedule(id)),
  startJob: change({ name: text, job }, (admin, input) => admin.projections.submit(input.name, input.job)),
  cancelJob: change({ name: text, id: text }, (admin, { name, id }) => admin.projections.cancel(name, id)),
  skipStalled: change({ name: text, ref: text }, (admin, { name, ref }) => admin.projections.skip(name, ref)),
};
