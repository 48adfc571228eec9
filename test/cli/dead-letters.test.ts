import { expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-streambus';
import { HOSTILE, HOSTILE_SHOWN } from '../support/cli.js';
import { paid } from '../support/events.js';
import { startBilling } from './fixtures/billing.js';

it('finds a stuck order, and the command that it suggests frees it', async () => {
  let broken = true;
  const { bus, run, json, reaches } = await startBilling(() => {
    if (broken) throw new PermanentError('Card declined');
  });
  const [first] = await bus.publishAll([paid('A', 1), paid('A', 2)]);
  await reaches('dead', 1);

  const [status, trace] = await Promise.all([run('status'), run('trace payments A-1')]);
  expect(status.stdout).toContain('It holds 1 key behind dead letters');
  expect(trace.stdout).toMatch(/billing +dead .*Card declined/);
  expect(trace.stdout).toContain(`behind the dead letter ${first!.id}`);

  broken = false;
  const remedy = /streambus (dlq redrive .*)/.exec(trace.stdout)![1]!;
  expect(await json(remedy)).toMatchObject({ code: 0, value: { redriven: 1 } });
  await reaches('succeeded', 2);
  const [again, recent, after] = await Promise.all([json(remedy), run('recent billing'), json('status')]);
  expect(again).toMatchObject({ code: 1, value: { redriven: 0 } });
  expect(recent.stdout).toMatch(/A-2[^]*A-1/);
  expect(after.value).toMatchObject({
    topics: [{ name: 'payments', length: 2 }, { name: 'streambus.audit' }],
    groups: [{ dead: 0, succeeded: 2 }],
  });
});

it('filters, pages and skips dead letters', async () => {
  const { bus, run, json, reaches } = await startBilling(({ account }) => {
    throw new PermanentError(account === 'C' ? 'Timeout' : 'Declined');
  });
  await bus.publishAll(['A', 'B', 'C'].map((account) => paid(account)));
  await reaches('dead', 3);
  const next = /add (--after .*)/.exec((await run('dlq list billing --error declined --limit 1')).stdout)![1];
  expect((await json(`dlq list billing --error declined ${next}`)).value).toMatchObject([{ key: 'B' }]);
  expect((await json('dlq skip billing --error timeout --yes')).value).toEqual({ skipped: 1 });
  await reaches('dead', 2);
});

it('shows escape codes in a key, payload and error as plain text', async () => {
  const { bus, run, json, reaches } = await startBilling(() => {
    throw new PermanentError(HOSTILE);
  });
  const { id } = await bus.publish(paid(HOSTILE));
  await reaches('dead', 1);
  const outputs = await Promise.all([
    run(`dlq list billing ${id}`),
    run('dlq list billing'),
    run(['trace', 'payments', HOSTILE, '--payloads']),
    run('tail payments --from - --count 1'),
  ]);
  for (const { stdout } of outputs) {
    expect(stdout).toContain(HOSTILE_SHOWN);
    expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  }
  expect((await json('dlq list billing')).value[0].key).toBe(HOSTILE);
});
