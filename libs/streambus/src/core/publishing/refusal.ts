import { configError, quote, StreamBusError } from '../errors.js';
import type { EncodedEvent } from '../events/entry.js';
import type { AppendConditions } from './ports.js';

/** Why a call's events were not stored in one stream. `event` and `expectation` are indexes into the call. */
export type Refusal =
  | { reason: 'changed' | 'other-key'; event: number; firsts?: string[] | undefined }
  | { reason: 'unchecked' | 'repeated' | 'partly-duplicate' }
  | { reason: 'version'; expectation: number; actual: number };

/** The stream has entries that the bus has not indexed, and the caller has not checked them. */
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
   * Set if the call may still turn out to be a true repeat: `<id> <version>` of each event's first publish, or '' for a
   * new event. If any event is new, the store has held back the batch's later calls, so this call can be resent first.
   */
  declare readonly firsts: string[] | undefined;

  constructor(firsts: string[] | undefined, message: string) {
    super('DUPLICATE_CONFLICT', message);
    Object.defineProperty(this, 'firsts', { value: firsts });
  }
}

/** A stream has permanently refused its part of a call. `stored` has the indexes of the events that were stored. */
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
            "If this is a retry, the first event stands, and a new ID would count it twice: send the same payload, or declare onChanged: 'ignore'. Use a new ID only for a different occurrence.",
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

/** The error if these keys cannot share one append, since partitions do not commit together. */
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

/** An event can have only one token, and the outbox's relay already uses it to publish each row once. */
export function refuseUniqueInTx(events: readonly EncodedEvent[]): void {
  if (events.some(({ once }) => once))
    throw configError('bad-option', 'The options "unique" and "tx" do not combine. Use a business ID.');
}
