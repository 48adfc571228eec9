import { configError, quote, StreamBusError } from '../errors.js';
import type { EncodedEvent } from '../events/entry.js';
import type { AppendConditions } from './ports.js';

/** Why a call's events were not stored in one stream. */
export type Refusal =
  | { reason: 'changed' | 'other-key'; event: number }
  | { reason: 'unchecked' }
  | { reason: 'partly-duplicate' }
  | { reason: 'version'; actual: number };

/** The stream has entries that the bus has not indexed, and the append did not say that it has looked at them. */
export class Unchecked extends StreamBusError {
  constructor() {
    super('INVALID_EVENT', "The stream has entries that may be another program's.");
  }
}

export function refusalError(
  refusal: Refusal,
  { events, expectedVersion }: AppendConditions & { events: readonly EncodedEvent[] },
  stream: { name: string },
): StreamBusError {
  if ('event' in refusal) {
    const { type, businessId = '' } = events[refusal.event]!;
    const [how, remedy] =
      refusal.reason === 'changed'
        ? ['with another payload', "Give each occurrence its own ID, or declare onChanged: 'ignore'."]
        : [
            'for another key',
            'An ID names one event of its type in the whole topic, so give each key\'s event its own, such as "T1:debit" and "T1:credit".',
          ];
    return new StreamBusError(
      'DUPLICATE_CONFLICT',
      `A ${type} event with business ID ${quote(businessId)} was already published ${how}, so this call stored nothing in "${stream.name}". ${remedy}`,
    );
  }
  if (refusal.reason === 'unchecked') return new Unchecked();
  const subject = `Key ${quote(events[0]!.key ?? '')} of topic "${events[0]!.topic}"`;
  if (refusal.reason === 'partly-duplicate') {
    return new StreamBusError(
      'DUPLICATE_CONFLICT',
      `${subject}: some of these events repeat a business ID and some do not, so none was stored. Give each occurrence its own ID.`,
    );
  }
  const [expected, actual] = [expectedVersion as number, refusal.actual];
  return new StreamBusError(
    'VERSION_CONFLICT',
    `${subject} is at version ${actual}, not the expected ${expected}. Reload it and retry the command.`,
    { expected, actual },
  );
}

/** An event has one token, and the outbox's relay needs it to publish the row once. */
export function refuseUniqueInTx(events: readonly EncodedEvent[]): void {
  if (events.some(({ once }) => once))
    throw configError('bad-option', 'The options "unique" and "tx" do not combine. Use a business ID.');
}
