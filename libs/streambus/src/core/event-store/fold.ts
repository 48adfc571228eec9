import { types } from 'node:util';
import { quote, StreamBusError } from '../errors.js';
import { EntryDecoder, type InvalidEntry, type UnknownEvent } from '../events/decode.js';
import { readEnvelope } from '../events/envelope.js';
import { type AggregateDefinition, asyncApplyError } from './aggregate.js';

type Methods = Record<string | symbol, (event: object) => unknown>;

/** Builds an aggregate's state from one key's events, given in order. It needs no storage. */
export class Fold<State extends object = object> {
  constructor(
    private readonly aggregate: AggregateDefinition,
    private readonly reading: { decoder: EntryDecoder; onPassed(type: string): void },
    private readonly key: string,
    readonly state = new aggregate.target() as State,
    public version = 0,
  ) {}

  /**
   * Takes the key's next entry, and gives its type. A type without an `@Apply` only raises the version. Fails with
   * `INVALID_EVENT` if the entry cannot be read or has a newer schema, and with whatever the `@Apply` method throws.
   */
  apply(fields: readonly string[], validates = true): string {
    const { target, topic, methods } = this.aggregate;
    const decoded = this.reading.decoder.decode(fields, validates);
    if (decoded.kind === 'event') {
      const method = methods.get(decoded.type)!;
      const result = (this.state as Methods)[method]!(decoded.event);
      if (types.isPromise(result)) {
        // The wiring is the fault to report; a rejection on top of it would end the process.
        result.catch(() => {});
        throw asyncApplyError(target, method);
      }
    } else if (decoded.kind === 'unknown-type') {
      this.reading.onPassed(decoded.type);
    } else {
      throw unreadable(decoded, topic, this.key, readEnvelope(fields, {}).version ?? this.version + 1);
    }
    this.version++;
    return decoded.type;
  }

  /** A fold that goes on from the same version with another state. */
  withState(state: State): Fold<State> {
    return new Fold(this.aggregate, this.reading, this.key, state, this.version);
  }
}

export function unreadable(
  entry: UnknownEvent | InvalidEntry,
  topic: string,
  key: string,
  version: number,
): StreamBusError {
  const subject = `Version ${version} of key ${quote(key)} in topic "${topic}"`;
  if (entry.kind === 'invalid') {
    const { message, path } = entry.error;
    return new StreamBusError(
      'INVALID_EVENT',
      `${subject} cannot be read. ${message} For a stored event, add an "upcast".`,
      { path },
    );
  }
  return new StreamBusError(
    'INVALID_EVENT',
    `${subject} is a ${entry.type} event of schema ${entry.schema}, newer than this process reads. Retry on a process with the newer class.`,
  );
}
