import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { switchStreamOn } from '../../libs/streambus/src/redis/archiving/switch-on.js';
import { startArchived } from '../archive/fixtures/archived.js';
import { Account } from '../event-store/fixtures/account.js';
import { payments } from '../projecting/fixtures/projections.js';
import { connect, newNamespace } from '../support/app.js';
import { startChild } from '../support/child.js';
import { onCleanup } from '../support/cleanup.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

const startReleased = (namespace) =>
  startChild(new URL('fixtures/publisher.ts', import.meta.url), { args: [namespace], release: true });

it('archives what the release has written once its pods have gone, and keeps them out from then on', async () => {
  const namespace = newNamespace();
  const old = startReleased(namespace);
  await old.waitFor('it has booted', ({ booted }) => booted);
  old.send(1);
  await old.waitFor('it has published', ({ version }) => version === 1);
  await expect(startArchived({ namespace })).rejects.toThrow('processes of an earlier release');
  await old.kill();

  const { bus, store, cool } = await until('it boots', () => startArchived({ namespace }));
  await cool();
  await bus.publishAll(payments('A', 2, 3));
  expect(await store.load(Account, 'A')).toMatchObject({ version: 3, state: { pence: 6 } });
  const late = startReleased(namespace);
  expect((await late.exited).code).toBe(1);
  expect(late.stderr).toMatch(/format/);
});

it('lets a released pod that was overlooked neither trim nor restart a key', async () => {
  const namespace = newNamespace();
  const old = startReleased(namespace);
  await old.waitFor('it has booted', ({ booted }) => booted);
  old.send(1);
  await old.waitFor('it has published', ({ version }) => version === 1);
  const admin = BusAdmin.connect({ redis: redisUrl(), namespace });
  onCleanup(() => admin.close());
  const { env } = admin;
  await switchStreamOn(env.redis, env.topics.streams(await env.topics.find('payments'))[0]);
  await connect().xadd(`${namespace}:payments`, '*', 'type', 'other', 'data', '{}');

  old.send(2);
  await old.waitFor('its publish fails', ({ failed }) => failed);
  await old.waitFor('its trim fails', ({ trimFailed }) => trimFailed);
  expect(await connect().xlen(`${namespace}:payments`)).toBe(2);
});
