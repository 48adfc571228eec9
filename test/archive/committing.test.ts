import { expect, it } from '@jest/globals';
import { ArchiveWriter, ONE_TRY } from '../../libs/streambus/src/redis/archiving/archive-writer.js';
import { startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { startArchived } from './fixtures/archived.js';
import { startBackedUp } from './fixtures/backups.js';

it('shows each event to its own process as soon as that has the receipt', async () => {
  const { bus, topicStatus } = await startArchived({ topics: {} });
  for (let n = 1; n <= 50; n++) {
    await bus.publish(paid('A', n));
    expect((await topicStatus()).length).toBe(n);
  }
});

it('keeps the time of a batch that waits for a connection while the copy of an earlier one fails', async () => {
  const { env } = await startArchived({ topics: {} });
  const [stream] = await env.log.streams('payments');
  const writer = new ArchiveWriter(env.topics.current(stream), env);
  const { request } = await writer.send([], ONE_TRY, {
    compose: (_, name) => name,
    async send(_, compose) {
      writer.doubt();
      return { outcome: 'committed', ...compose() };
    },
  });
  expect(Math.abs(request.now - Date.now())).toBeLessThan(60_000);
});

it('goes on refusing a service without the archive after a flush', async () => {
  const { redis, goBack } = await startBackedUp();
  const { namespace, close } = await startArchived({ redis });
  await close();
  const { bus } = await startApp({ redis, namespace });
  await expect(bus.publish(paid('A'))).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  await goBack();
  await expect(bus.publish(paid('A'))).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});
