import { expect, it } from '@jest/globals';
import { EventType, Personal } from 'nestjs-streambus';
import * as v from 'valibot';
import { z } from 'zod';
import { startApp } from '../support/app.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';

const SCHEMAS = {
  zod: z.object({
    sku: z.string().transform((sku) => sku.toUpperCase()),
    pence: z.int().transform((pence) => Math.max(2, pence)),
    lines: z.array(z.object({ at: z.date() })),
    day: z.iso.datetime().transform((day) => new Date(day)),
  }),
  valibot: v.object({
    sku: v.pipe(v.string(), v.toUpperCase()),
    pence: v.pipe(
      v.number(),
      v.transform((pence) => Math.max(2, pence)),
    ),
    lines: v.array(v.object({ at: v.date() })),
    day: v.pipe(
      v.string(),
      v.transform((day) => new Date(day)),
    ),
  }),
};

it.each(Object.entries(SCHEMAS))('validates with %s, and gives readers its output', async (name, validate) => {
  @EventType('sold', { topic: name, key: 'sku', validate })
  class Sold {}
  const at = new Date('2030-01-31T09:00:00Z');
  const sold = (changes = {}) =>
    Object.assign(new Sold(), { sku: 'a-1', pence: 1, lines: [{ at }], day: at, ...changes });
  const seen: any[] = [];
  const { bus } = await startApp({
    providers: [group('billing', {}, (event, { key }) => seen.push(event, key), [Sold])],
  });
  await bus.publish(sold());
  await until('it has run', () => seen.length > 0);
  expect(seen).toEqual([{ sku: 'A-1', pence: 2, lines: [{ at }], day: at }, 'A-1']);
  expect(seen[0]).toBeInstanceOf(Sold);

  const error = await bus.publish(sold({ pence: 'lots' })).catch((thrown) => thrown);
  expect(error).toMatchObject({
    code: 'INVALID_EVENT',
    path: 'pence',
    message: expect.stringMatching(/^Invalid sold event: pence: .*Correct the payload\.$/),
  });
  expect(error.message).not.toContain('lots');
  await expect(bus.publish(sold({ lines: [{ at: 'soon' }] }))).rejects.toMatchObject({ path: 'lines[0].at' });
});

it('refuses an asynchronous schema, and one that an erased field would fail', async () => {
  @EventType('slow', { topic: 'schemas', validate: z.object({}).refine(async () => true) })
  class Slow {}
  @EventType('mailed', { topic: 'schemas', subject: () => 'A', validate: z.object({ email: z.email() }) })
  class Mailed {
    @Personal() email = 'a@example.com';
  }
  const { bus } = await startApp({ personalData: { keys: 'redis' } });
  await expect(bus.publish(new Slow())).rejects.toThrow('is asynchronous');
  await expect(bus.publish(new Mailed())).rejects.toThrow('its schema must take that');
});
