import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { payments } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { until } from '../support/until.js';
import { ARCHIVED, linesOf, startArchived } from './fixtures/archived.js';

const line = (key, version, rest = {}) =>
  JSON.stringify({ topic: 'payments', type: 'paid', key, version, data: { n: version }, ...rest });

it('imports an export into more partitions with the same events, versions and times, and only once', async () => {
  const source = await startArchived();
  await source.bus.publishAll([...payments('A', 1, 20), ...payments('B', 1, 20)], {
    occurredAt: new Date(1e12),
    meta: { by: 'till' },
  });
  await connect().xadd(`${source.namespace}:payments`, '*', 'type', 'other', 'data', '{"n":1}');
  await until('that is committed', async () => (await linesOf(source.admin)).length === 41);
  await source.cool();
  await source.bus.publishAll([paid('A', 21), paid('C')]);
  const lines = await linesOf(source.admin);
  const target = await startArchived({ topics: { payments: { ...ARCHIVED, partitions: 3, dedup: 1 } } });
  expect(await target.admin.importLines(lines.slice(0, 30))).toEqual({ imported: 30, existing: 0, rejected: 0 });
  await target.cool();
  expect(await target.admin.importLines(lines)).toEqual({ imported: 13, existing: 30, rejected: 0 });
  await target.cool();
  expect(await target.admin.importLines(lines)).toEqual({ imported: 0, existing: 43, rejected: 0 });

  const essence = (all) => all.map((text) => text.replace(/"(id|partition|recordedAt)":[^,]*,/g, '')).toSorted();
  expect(essence(await linesOf(target.admin))).toEqual(essence(lines));

  expect(await linesOf(source.admin, 'payments', { key: 'A', from: JSON.parse(lines[19]).id })).toEqual([
    lines[19],
    lines[41],
  ]);
});

it('names each bad line, and stores nothing after a gap in its key', async () => {
  const admin = (await startApp()).get(BusAdmin);
  const rejected: string[] = [];
  const lines = [
    line('A', 1),
    line('A', 3),
    line('A', 4),
    line('A', 1, { data: {} }),
    line(null, 1),
    line('B', -1),
    line('C', null),
    line('D', 1, { occurredAt: 'May' }),
    line('E', 1, { topic: null }),
    line('F', 1),
  ];
  const result = await admin.importLines(lines, {
    onRejected: (each) => rejected.push(`${each.line}: ${each.message}`),
  });
  expect(result).toEqual({ imported: 2, existing: 0, rejected: 8 });
  const causes = [
    /^2: .*without a gap/,
    /^3: .*without a gap/,
    /^4: .*another event/,
    /^5: .*no "key"/,
    /^6: .*negative/,
    /^7: .*"id"/,
    /^8: .*occurredAt/,
    /^9: .*--topic/,
  ];
  expect(rejected).toEqual(causes.map((cause) => expect.stringMatching(cause)));
});

it("exports another program's entries without loss", async () => {
  const { admin, namespace } = await startArchived();
  await connect().xadd(`${namespace}:payments`, '*', 'type', 'other', 'data', '{"big":\n9007199254740993}');
  await connect().xadd(`${namespace}:payments`, '*', 'note', 'no event');
  expect(await linesOf(admin)).toEqual([
    expect.stringContaining('{"big": 9007199254740993}'),
    expect.stringContaining('"fields":["note","no event"]'),
  ]);
});

it.each(['2020-01-01 01:00:00+01', '2020-01-01T01:00:00+0100', '2020-01-01 00:00:00Z'])(
  'imports the time %s',
  async (recordedAt) => {
    const admin = (await startApp()).get(BusAdmin);
    await admin.importLines([line('A', 1, { recordedAt })]);
    expect(await linesOf(admin)).toEqual([expect.stringContaining('"occurredAt":"2020-01-01T00:00:00.000Z"')]);
  },
);
