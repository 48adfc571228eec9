import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { linesOf, startArchived } from '../archive/fixtures/archived.js';
import { payments } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { cliOf, HOSTILE } from '../support/cli.js';
import { group } from '../support/groups.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

it('exports through the archive, and finishes an import that Ctrl-C has interrupted', async () => {
  const { bus, cool, namespace, database } = await startArchived();
  for (const key of ['A', 'B', HOSTILE]) await bus.publishAll(payments(key, 1, 1000));
  await cool();
  expect(await cliOf(namespace).run('export payments')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--archive URL'),
  });
  const { stdout } = await cliOf(namespace).run(['export', 'payments', '--archive', database]);
  expect(stdout).not.toContain('\u202e');

  const target = await startApp();
  const cli = cliOf(target.namespace);
  const importing = cli.start('import --file -');
  importing.process.stdin!.write(stdout.split('\n').slice(0, 1500).join('\n') + '\n');
  await until('some are in', async () => (await linesOf(target.get(BusAdmin))).length >= 1000);
  importing.signal('SIGINT');
  expect((await importing.exited).code).not.toBe(0);
  expect(importing.stderr).toContain('cancelled after line');

  const { code, value } = await cli.json('import --file -', { input: `\uFEFF${stdout.replaceAll('\n', '\r\n\r\n')}` });
  expect([code, value.imported + value.existing]).toEqual([0, 3000]);
  const essence = (text) => ({ ...JSON.parse(text), id: 0, recordedAt: 0 });
  expect((await linesOf(target.get(BusAdmin))).map(essence)).toEqual(stdout.trim().split('\n').map(essence));
});

it('restores a flushed Redis, of which doctor warns until then', async () => {
  const server = await startRedis();
  const { bus, close, namespace, database } = await startArchived({
    redis: server.url,
    providers: [group('billing', {}, () => {})],
  });
  await bus.publishAll(payments('A', 1, 3));
  await close();
  await connect(server.url).flushall();
  const cli = cliOf(namespace, { REDIS_URL: server.url, STREAMBUS_ARCHIVE: database });
  expect(await cli.run('doctor')).toMatchObject({ code: 1, stdout: expect.stringContaining('streambus restore') });
  expect(await cli.run('restore')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/payments +restored +3[^]*billing[^]*Not brought back/),
  });
  expect((await cli.run('status')).stdout).toMatch(/archive lag/i);
  await cli.run('pause billing');
  expect(await cli.run('group seek billing --to - --yes')).toMatchObject({ code: 0 });
  expect((await cli.json('status')).value.groups).toMatchObject([{ lag: 3 }]);
});
