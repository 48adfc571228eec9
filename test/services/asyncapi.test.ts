import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { BusAdmin, EventType } from 'nestjs-streambus';
import { z } from 'zod';
import { compiledPath } from '../../scripts/lib/compiled-path.mjs';
import { newNamespace, startApp } from '../support/app.js';
import { runChild } from '../support/child.js';
import { onCleanup } from '../support/cleanup.js';
import { cliOf } from '../support/cli.js';
import { until } from '../support/until.js';

async function judge(document: string, lines: string[]) {
  const folder = mkdtempSync(join(tmpdir(), 'asyncapi-'));
  onCleanup(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'lines'), lines.join('\n'));
  const { messages, stderr } = await runChild('test/services/fixtures/judge.ts', {
    args: [join(folder, 'lines')],
    input: document,
  });
  expect(stderr).not.toContain('Error');
  return messages[0];
}

it("writes a document that its makers' parser takes, and that the shop's events are valid by", async () => {
  const namespace = newNamespace();
  const { run } = cliOf(namespace);
  await runChild('src/main.ts', { args: ['--once'], env: { STREAMBUS_NAMESPACE: namespace } });
  const [withApp, without, exported] = await Promise.all([
    run(`catalog --asyncapi --app ${compiledPath('src/shop.module.ts')}`),
    run('catalog --asyncapi'),
    run('export orders'),
  ]);
  const lines = exported.stdout.trim().split('\n');
  const order = JSON.parse(lines[0]!);
  const changed = (data: object) => JSON.stringify({ ...order, data: { ...order.data, ...data } });
  const wrong = [changed({ country: undefined }), changed({ lines: [{ ...order.data.lines[0], quantity: 0.5 }] })];
  const { errors, verdicts, operations } = await judge(withApp.stdout, [
    ...lines,
    changed({ customerId: null }),
    ...wrong,
  ]);
  expect([errors, verdicts]).toEqual([[], [...lines.map(() => true), true, false, false]]);
  expect(operations).toEqual(expect.arrayContaining(['shop sends orders', 'shop group billing receives orders']));
  expect(await judge(without.stdout, wrong)).toMatchObject({ errors: [], verdicts: [true, true] });
}, 120_000);

it("takes a Standard Schema's own JSON Schema, and any name of a type", async () => {
  const part = z.object({ sku: z.string() }).meta({ id: 'Part' });
  @EventType('kit/géré#1', { topic: 'kits', validate: z.object({ parts: z.array(part), spare: part.optional() }) })
  class Kit {
    parts = [{ sku: 'a' }];
  }
  const { bus, get } = await startApp({ service: 'a:b' });
  await bus.publish(new Kit());
  await until('it is listed', async () => (await get(BusAdmin).catalog()).types.length === 1);
  const line = (sku: unknown) => JSON.stringify({ type: 'kit/géré#1', data: { parts: [{ sku }] } });
  expect(await judge(JSON.stringify(await get(BusAdmin).asyncApi()), [line('a'), line(1)])).toMatchObject({
    errors: [],
    verdicts: [true, false],
  });
});
