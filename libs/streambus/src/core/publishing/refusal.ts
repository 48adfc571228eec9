import { configError, quote, StreamBusError } from '../errors.js';
import type { EncodedEvent } from '../events/entry.js';
import type { AppendConditions } from './ports.js';

/** Why a call's events were not stored in one stream. `event` and `expectation` are places in the call, from 0. */
export type Refusal =
  | { reason: 'changed' | 'other-key'; event: number; firsts?: string[] | undefined }
  | { reason: 'unchecked' | 'repeated' | 'partly-duplicate' }
  | { reason: 'version'; expectation: number; actual: number };

/** The stream has entries that the bus has not indexed, and the append did not say that it has looked at them. */
export class Unchecked extends StreamBusError {
  constructor() {
    super('INVALID_EVENT', "The stream has entries that may be another program's.");
  }
}

/** The call's command has stored its events already. */
export class Repeated extends StreamBusError {
  constructor() {
    super('DUPLICATE_CONFLICT', 'The command has already run.');
  }
}

/** A business ID has come with another payload or key. */
export class Changed extends StreamBusError {
  /**
   * Set if the call may yet prove to be a true repeat: `<id> <version>` of each event's first publish, or '' for a new event.
   * With a new event, the store has left the later calls of the batch alone, so that this one can be sent again before them.
   */
  declare readonly firsts: string[] | undefined;

  constructor(firsts: string[] | undefined, message: string) {
    super('DUPLICATE_CONFLICT', message);
    Object.defineProperty(this, 'firsts', { value: firsts });
  }
}

/** Some stream has refused its share of a call for good. `stored` has the places of the events that others have taken. */
export class PartlyRefused extends StreamBusError {
  constructor(
    cause: StreamBusError,
    readonly stored: ReadonlySet<number>,
  ) {
    super(cause.code, cause.message, { cause });
  }
}

export function refusalError(
  refusal: Refusal,
  { events, expected: expectations }: AppendConditions & { events: readonly EncodedEvent[] },
  stream: { name: string },
): StreamBusError {
  if ('event' in refusal) {
    const { type, businessId = '' } = events[refusal.event]!;
    const [how, remedy] =
      refusal.reason === 'changed'
        ? [
            'with another payload',
            "If this is a retry, the first event stands, and a new ID would count it twice: send the same payload, or declare onChanged: 'ignore'. Only another occurrence takes another ID.",
          ]
        : [
            'for another key',
            'An ID names one event of its type in the whole topic, so give each key\'s event its own, such as "T1:debit" and "T1:credit".',
          ];
    return new Changed(
      refusal.firsts,
      `A ${type} event with business ID ${quote(businessId)} was already published ${how}, so this call stored nothing in "${stream.name}". ${remedy}`,
    );
  }
  const subjectOf = (key = '') => `Key ${quote(key)} of topic "${events[0]!.topic}"`;
  if (refusal.reason === 'version') {
    const [{ key, version: expected }, { actual }] = [expectations![refusal.expectation]!, refusal];
    return new StreamBusError(
      'VERSION_CONFLICT',
      `${subjectOf(key)} is at version ${actual}, not the expected ${expected}. Reload it and retry the command.`,
      { key, expected, actual },
    );
  }
  if (refusal.reason === 'unchecked') return new Unchecked();
  if (refusal.reason === 'repeated') return new Repeated();
  return new StreamBusError(
    'DUPLICATE_CONFLICT',
    `${subjectOf(events[0]!.key)}: some of these events repeat a business ID and some do not, so none was stored. Give each occurrence its own ID.`,
  );
}

/** Why these keys cannot be in one append, if they cannot. Partitions do not commit together. */
export function partitionsError(
  { name, partitions }: { name: string; partitions: number },
  keys: readonly { key?: string }[],
): StreamBusError | undefined {
  if (partitions === 1 || keys.every(({ key }) => key === keys[0]!.key)) return undefined;
  return configError(
    'bad-wiring',
    `Topic "${name}" has ${partitions} partitions, so one append cannot span several of its keys. Nothing was stored. Keep keys that share a rule in a topic without partitions, or use a saga.`,
  );
}

/** An event has one token, and the outbox's relay needs it to publish the row once. */
export function refuseUniqueInTx(events: readonly EncodedEvent[]): void {
  if (events.some(({ once }) => once))
    throw configError('bad-option', 'The options "unique" and "tx" do not combine. Use a business ID.');
}
