import { expect, it } from '@jest/globals';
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

it('goes on refusing a service without the archive after a flush', async () => {
  const { redis, goBack } = await startBackedUp();
  const { namespace, close } = await startArchived({ redis });
  await close();
  const { bus } = await startApp({ redis, namespace });
  await expect(bus.publish(paid('A'))).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  await goBack();
  await expect(bus.publish(paid('A'))).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});
