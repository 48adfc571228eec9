import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { newNamespace, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { cliOf } from '../support/cli.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';
import { APP_FILE } from './fixtures/app-file.js';

const lineOf = (data: object, rest = {}) => JSON.stringify({ type: 'paid', data, ...rest });

function fileOf(content: string | Buffer): string {
  const folder = mkdtempSync(join(tmpdir(), 'streambus-'));
  onCleanup(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'events.jsonl'), content);
  return join(folder, 'events.jsonl');
}

it.each(['utf8', 'utf16le'] as const)('publishes %s with a BOM and CRLF, and names each bad line', async (encoding) => {
  const handled: string[] = [];
  const { namespace } = await startApp({ providers: [group('billing', {}, (event) => handled.push(event.paymentId))] });
  const tooBig = lineOf(paid('é', 3)).replace('"pence":3', '"pence":9007199254740993');
  const lines = [lineOf(paid('é', 1)), '', '{"type":"paid","data":', tooBig, lineOf(paid('é', 2)), '['];
  const file = fileOf(Buffer.from(`\ufeff${lines.join('\r\n')}`, encoding));

  const { code, value, stderr } = await cliOf(namespace).json(['publish', '--file', file]);
  expect({ code, ...value }).toMatchObject({ code: 1, published: 2, errors: [{ line: 3 }, { line: 4 }, { line: 6 }] });
  expect(stderr).toMatch(/Line 3: It is not valid JSON[^]*Line 4: .*2\^53[^]*Line 6: It begins a JSON array/);
  await until('both are handled', () => handled.length === 2);
  expect(handled).toEqual(['é-1', 'é-2']);
});

it("validates, keys and dedups lines from stdin by the application's classes", async () => {
  const { json } = cliOf(newNamespace());
  const input = [paid('A'), paid('A'), { account: 'B', paymentId: 'B-1', pence: 'one' }]
    .map((data) => lineOf(data))
    .join('\n');
  const { value } = await json(['publish', '--file', '-', '--app', APP_FILE], { input });
  expect(value).toMatchObject({ published: 1, duplicates: 1, errors: [{ line: 3, code: 'INVALID_EVENT' }] });
  expect((await json('trace payments A')).value.events).toMatchObject([{ businessId: 'A-1', version: 1 }]);
});

it('follows a topic until Ctrl-C, and then closes its JSON document', async () => {
  const { bus, namespace } = await startApp();
  await bus.publish(paid('A', 1));
  const tail = cliOf(namespace).start('tail payments --key A --json');
  await until('it follows', () => tail.stderr.includes('Following'));
  await bus.publishAll([paid('B', 1), paid('A', 2)]);
  await until('it prints', () => tail.stdout.includes('A-2'));
  tail.signal('SIGINT');
  expect((await tail.exited).code).toBe(0);
  expect(JSON.parse(tail.stdout).events).toMatchObject([{ businessId: 'A-2' }]);
});

it("sets and clears a topic's retention", async () => {
  const { bus, namespace } = await startApp();
  await bus.publish(paid('A'));
  const { run, json } = cliOf(namespace);
  expect((await run('topic set payments --max-age 30d --yes')).stdout).toMatch(/max-age +30d/);
  expect((await json('topic set payments --clear max-age')).value.options).not.toHaveProperty('maxAgeMs');
});

it('lists and cancels a scheduled event', async () => {
  const { bus, get, namespace } = await startApp();
  const { scheduleId } = await bus.schedule(paid('A'), { delay: '1h' });
  const { run, json } = cliOf(namespace);
  expect((await run('schedule list')).stdout).toContain(scheduleId);
  expect((await json(['schedule', 'cancel', scheduleId, '--yes'])).value).toEqual({ cancelled: true });
  expect((await get(BusAdmin).scheduled()).items).toEqual([]);
});
