// It imports no event class, as an application without any would not.
import { expect, it } from '@jest/globals';
import { CqrsModule, EventBus } from '@nestjs/cqrs';
import { StreamBusCqrsModule } from 'nestjs-streambus/cqrs';
import { startApp } from '../support/app.js';

it('leaves the EventBus of an application without @EventType as it is', async () => {
  const eventPublisher = { publish() {} };
  const { get } = await startApp({
    imports: [CqrsModule.forRoot({ eventPublisher }), StreamBusCqrsModule.forRoot({ group: 'game' })],
  });
  expect(get(EventBus).publisher).toBe(eventPublisher);
  expect(Object.hasOwn(get(EventBus), 'registerSagas')).toBe(false);
});
